// Puts a copy of a cached file, or a link, into a directory: whole and durable, or not at all.
#pragma once

#include <ctime>
#include <functional>
#include <string>

#include "convert/base/result.h"
#include "index/cache.h"

namespace unwindfs::upkeep {

// A file that is being written, under a name that nobody else uses meanwhile. It replaces what has
// that name, and is removed unless it is published.
class PartialFile {
 public:
  PartialFile(int directory_fd, const char* name);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  // `describe` sets who may read it.
  Result<> Write(const index::CachedFile& file, timespec mtime,
                 const std::function<Result<>(int fd)>& describe) const;
  Result<> WriteLink(const std::string& target) const;
  Result<> Publish(const std::string& name) const;

 private:
  int directory_fd_;
  const char* name_;
};

// Whether `fd` is such a copy already.
bool HasSameBytes(int fd, const index::CachedFile& file);

}  // namespace unwindfs::upkeep
