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
  // `id` and `checksum` are those that the audit saw. `guard`, which knows the file as `path`, must
  // outlive every read.
  ProfileInPlace(UniqueFd fd, const index::RecordingId& id, uint64_t checksum, std::string path,
                 StallGuard& guard);
  ProfileInPlace(const ProfileInPlace&) = delete;
  ProfileInPlace& operator=(const ProfileInPlace&) = delete;
  ~ProfileInPlace();

  Result<Blob> Read(uint64_t offset, size_t size) const;  // The range must lie within the file.
  Result<index::CachedFile> CopyToMemory() const;

 private:
  struct File;

  std::shared_ptr<File> file_;  // Shared with calls that hang.
  const std::string path_;
  StallGuard& guard_;
};

}  // namespace unwindfs::tree
