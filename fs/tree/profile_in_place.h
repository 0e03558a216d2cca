// A profile that has passed its audit, and is served from where it lies. Its owner can still write
// to it, and may put raw stacks there. So each read is checked, and gives the bytes that were
// audited or an error. No call waits for long on a filesystem that hangs. Any thread may call it.
#pragma once

#include <memory>
#include <string>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "fs/tree/stall_guard.h"
#include "index/cache.h"

namespace unwindfs::tree {

class ProfileInPlace {
 public:
  // `id` is the state that was audited. `guard`, which knows the file as `path`, must outlive every
  // read.
  static Result<std::shared_ptr<const ProfileInPlace>> Open(UniqueFd fd,
                                                            const index::RecordingId& id,
                                                            std::string path, StallGuard& guard);
  ProfileInPlace(const ProfileInPlace&) = delete;
  ProfileInPlace& operator=(const ProfileInPlace&) = delete;
  ~ProfileInPlace();

  Result<Blob> Read(uint64_t offset, size_t size) const;  // The range must lie within the file.
  Result<index::CachedFile> CopyToMemory() const;

 private:
  struct File;
  ProfileInPlace(std::shared_ptr<File> file, std::string path, StallGuard& guard)
      : file_(std::move(file)), path_(std::move(path)), guard_(guard) {}

  std::shared_ptr<File> file_;  // Shared with calls that hang.
  const std::string path_;
  StallGuard& guard_;
};

}  // namespace unwindfs::tree
