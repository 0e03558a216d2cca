// A directory as one file, so that a worker needs no right to create files, and the cache publishes
// and evicts it whole.
//
//   contents of each file, end to end | entries | u64 offset of the entries
//   entry: path NUL | link target NUL | u64 offset | u64 size
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/file_io.h"
#include "convert/base/result.h"

namespace unwindfs::exports {

struct TreeEntry {
  std::string path;         // Relative. Its parent directories are implied.
  std::string link_target;  // Empty for a regular file.
  uint64_t offset = 0;      // Of its contents, in the packed file.
  uint64_t size = 0;
};

// Where a format that is a directory is written.
class TreeSink {
 public:
  explicit TreeSink(int fd) : fd_(fd) {}

  void BeginFile(std::string path) {
    entries_.push_back({.path = std::move(path), .offset = SizeOfFile(fd_).value_or(0)});
  }
  // These two add to the file that was just begun.
  Result<> Append(Bytes bytes) const { return WriteAll(fd_, bytes); }
  int fd() const { return fd_; }
  void AddSymlink(std::string path, std::string target) {
    entries_.push_back({std::move(path), std::move(target)});
  }
  Result<> Finish();

 private:
  int fd_;
  std::vector<TreeEntry> entries_;
};

// Packs what `fill` gives to its sink into the empty file `fd`.
Result<> PackTree(int fd, const std::function<Result<>(TreeSink&)>& fill);

// The entries, sorted by path. Trusts nothing: no path or link leads out of the tree, no path is
// repeated or lies under another entry, and all contents are within the file.
Result<std::vector<TreeEntry>> ListPackedTree(int fd);

// Creates the entries under the empty directory `directory_fd`.
Result<> UnpackTree(int fd, int directory_fd);

}  // namespace unwindfs::exports
