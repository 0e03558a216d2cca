// Opens the paths that a recording names, which may lead anywhere.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "convert/base/unique_fd.h"

namespace unwindfs::binary {

// For reading. Gives no descriptor unless the path leads to a regular file that holds stored bytes.
// A FIFO, a device or a file of /proc or /sys is not opened at all, since that alone can block or
// have effects.
UniqueFd OpenRegularFile(const std::string& path);

// What the filesystem knows of a file's history. Times are times of day.
struct FileStamp {
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint32_t owner = 0;
  std::optional<uint32_t> generation;  // Not every filesystem tells these two.
  std::optional<int64_t> born_ns;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
  uint32_t links = 1;
};

std::optional<FileStamp> StampOf(int fd);
std::optional<int64_t> BirthTimeOf(const std::string& path);

}  // namespace unwindfs::binary
