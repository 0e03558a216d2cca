// Judges views against programs whose call graphs are known. perf names the frames.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <vector>

#include "convert/pipeline/convert.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {

// Patterns for the frames below main and below a thread's function. The two of libc have names only
// when its debug file is installed.
inline const std::string kToMain = "_start;[^;]+;[^;]+;main";
inline const std::string kToThread = "[^;]+;[^;]+";
inline const std::string kDwarfOptions = "-e cpu-clock -F 2000 --call-graph dwarf";

struct KnownProfile {
  profile::Report report;
  std::vector<ScriptSample> samples;

  // The one whose path ends so. Throws if there is none.
  const profile::LibraryReport& Library(std::string_view suffix) const;
  // Those whose user leaf matches this extended regular expression.
  std::vector<ScriptSample> In(const std::string& leaf) const;
};

// At least 99% of the samples, of which there must be 30, have a user chain that matches `chain`:
// an extended regular expression for the names, root first and joined by ';'.
testing::AssertionResult HaveChain(const std::vector<ScriptSample>& samples,
                                   const std::string& chain);

class KnownGraph : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_PERF(); }

  // Compiles a C program. It can use FRAME to keep a function's frame, Spin() as a leaf's body, and
  // REPEAT(call), which makes the call for 80 ms of CPU time.
  std::string Build(const std::string& name, std::string_view source, const std::string& flags = "",
                    const std::string& compiler = "gcc -x c") const;
  // Looks for binaries in the sandbox's ~/.debug too.
  KnownProfile Convert(const std::string& recording, binary::BinarySearch search = {}) const;
  KnownProfile Run(const std::string& command, const std::string& options = "") const {
    return Convert(box_.Record("raw.data", command, kDwarfOptions + " " + options));
  }

  PerfSandbox box_;
};

// main calls outer, then middle, then leaf.
extern const std::string_view kPlainProgram;
inline const std::string kPlainChain = kToMain + ";outer;middle;leaf";

}  // namespace unwindfs
