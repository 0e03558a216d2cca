// The paths at which a binary or its debug file may be, best first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/build_id.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

class SearchPaths {
 public:
  // `pid` is a process that mapped the file, or 0.
  SearchPaths(const BinarySearch& search, std::string_view recorded_path, uint32_t pid);

  // Where the mapped file itself may still be.
  std::vector<std::string> Originals() const;
  // Under symfs. Empty without one.
  std::string Supplied() const;
  // The directories in which perf keeps its copy of this path with this build id.
  std::vector<std::string> CacheEntries(const BuildId& id) const;

  std::vector<std::string> Binaries(const BuildId& id) const;
  // Either argument may be empty.
  std::vector<std::string> DebugFiles(const BuildId& id, std::string_view debug_link) const;

 private:
  std::string path_;  // Empty unless it is absolute.
  bool is_vdso_;
  std::string symfs_;
  UniqueFd process_root_fd_;
  std::string process_root_;
  std::string process_;              // "/proc/PID"
  std::vector<std::string> caches_;  // Laid out like ~/.debug.
  std::vector<std::string> roots_;   // Laid out like /.
};

}  // namespace unwindfs::binary
