// The name of each mapped file in a view. perf takes files with one name for one file, and its
// table of build ids goes by name, so two different binaries must never share one:
//
//                              standard                      anonymous
//   one binary in two places   /a/app     /b/app             app   app
//   two binaries, two places   /a/app     /b/app             app   app~2
//   two binaries, one place    /a/app     /a/./app           app   app~2
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "convert/binary/search.h"
#include "convert/process/mapped_file.h"
#include "convert/sanitize/origins.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::sanitize {

// Says whether the binary behind a mapped file was found, and which build it is.
using VerdictLookup = std::function<binary::BinaryVerdict(const process::MappedFile&)>;

class FileNames {
 public:
  // `verdict_of` is asked about files that share a base name, and about the same ones under either
  // policy, so that stored verdicts serve both. `renumber` gives the view's pid.
  FileNames(Policy policy, Origins& origins, VerdictLookup verdict_of,
            std::function<uint32_t(uint32_t)> renumber);

  const std::string& Of(const process::MappedFile& file);

 private:
  // Equal for files that may share a name.
  using Key = std::tuple<process::FileIdentity, BinaryStatus>;
  // The files with one base name.
  struct SameBaseName {
    const process::MappedFile* first = nullptr;
    std::map<Key, std::string> names;  // Empty while there is only the first.
  };

  std::string Choose(const process::MappedFile& file);
  Key KeyOf(const process::MappedFile& file) const;
  std::string UnusedName(const process::MappedFile& file);
  std::string PlainName(const process::MappedFile& file) const;

  bool is_anonymous_;
  Origins& origins_;
  VerdictLookup verdict_of_;
  std::function<uint32_t(uint32_t)> renumber_;
  std::deque<std::string> names_;  // By MappedFile::index. Empty until chosen.
  std::map<std::string, SameBaseName, std::less<>> by_base_name_;
  std::map<std::string, uint32_t> clashes_;  // Has every name that is in use.
};

}  // namespace unwindfs::sanitize
