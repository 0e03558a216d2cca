// Real programs, recorded and read back by the real perf. Every function throws on failure.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {

// C source of a program that spends argv[1] milliseconds of CPU time (default 100) in
// main -> outer -> middle -> leaf, with kStackSecret on its stack. The secret is not in its binary.
extern const std::string_view kChainProgram;
inline constexpr std::string_view kStackSecret = "STACK-SECRET-0f3a9c";

struct ScriptFrame {
  uint64_t address = 0;  // As perf prints it: relative to the file, for user frames.
  std::string symbol;
  std::string dso;

  bool is_kernel() const { return address >> 63 != 0; }
  bool operator==(const ScriptFrame&) const = default;
};

struct ScriptSample {
  std::string comm;
  int pid = 0;
  int tid = 0;
  std::string event;
  std::vector<ScriptFrame> frames;  // Leaf first.

  std::vector<ScriptFrame> UserFrames() const;
  std::string UserChain() const;  // "main;outer;middle;leaf", root first.
};

// A temporary directory that is also perf's HOME, so its build-id cache is `*this / ".debug"`.
class PerfSandbox : public TempDir {
 public:
  // A command line that runs in the directory, with HOME set to it.
  std::string Command(const std::string& command) const;
  CommandResult Run(const std::string& command) const { return Shell(Command(command)); }
  std::string RunOrDie(const std::string& command) const { return ShellOrDie(Command(command)); }

  // These return the path of what they made. `compiler` starts the command line.
  std::string Compile(const std::string& name, std::string_view source = kChainProgram,
                      const std::string& flags = "-O2 -g -fomit-frame-pointer",
                      const std::string& compiler = "gcc -x c") const;
  std::string Record(const std::string& name, const std::string& command,
                     const std::string& options = "-e cpu-clock -F 999 --call-graph dwarf") const;

  // `perf script --no-inline`. Samples need a pid and an ip.
  std::vector<ScriptSample> Script(const std::string& path, const std::string& options = "") const;
  // How many SAMPLE records `perf report --stats` finds.
  uint64_t CountSamples(const std::string& path) const;
};

// Whether perf is installed and may record here. For REQUIRE_PERF.
bool CanRecord();

}  // namespace unwindfs

#define REQUIRE_PERF() REQUIRE(::unwindfs::CanRecord(), "gcc, and a perf that may record")
