// The paths at which a binary or its debug file may be, best first.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/build_id.h"
#include "convert/binary/running_process.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

// The kernel adds " (deleted)" to the path of a file that has been unlinked or replaced.
std::string_view WithoutDeletedMark(std::string_view path);

class SearchPaths {
 public:
  // `pid` is a process that mapped the file, or 0.
  SearchPaths(const BinarySearch& search, std::string_view recorded_path, uint32_t pid);

  // Where the mapped file itself may still be.
  std::vector<std::string> Originals() const;
  // Under each symfs.
  std::vector<std::string> Supplied() const;
  // The directories in which perf keeps this path, with one below them for each build id.
  std::vector<std::string> CacheDirectories() const;
  // The directories in which perf keeps its copy of this path with this build id.
  std::vector<std::string> CacheEntries(const BuildId& id) const;

  std::vector<std::string> Binaries(const BuildId& id) const;
  // Either argument may be empty.
  std::vector<std::string> DebugFiles(const BuildId& id, std::string_view debug_link) const;

 private:
  std::string path_;  // Empty unless it is absolute.
  bool is_vdso_;
  std::vector<std::string> symfs_;
  std::optional<ProcessRoot> process_root_;
  std::vector<std::string> caches_;  // Laid out like ~/.debug.
  std::vector<std::string> roots_;   // Laid out like /.
};

}  // namespace unwindfs::binary
