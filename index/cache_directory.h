// The cache's directory: who may enter it, and the locks that its processes share. Every lock
// belongs to a descriptor, so it excludes threads too, and ends with its process.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::index {

class CacheDirectory {
 public:
  // Creates it and its parents. Refuses one in which another user could plant files.
  static Result<CacheDirectory> Open(const std::string& path);

  const std::string& path() const { return path_; }  // Without symlinks.
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // These do nothing if the entry is there. What root makes goes to the directory's owner, so
  // `sudo unwindfs warm` leaves a service's cache usable. They fail with errno set.
  bool MakeSubdirectory(std::string_view name) const { return Make(name, S_IFDIR | 0700); }
  bool MakeFile(std::string_view name) const { return Make(name, S_IFREG | 0600); }
  void GiveToOwner(int fd) const;

  // Waits for the right to create, migrate or set aside the index.
  Result<UniqueFd> LockIndex() const;
  // No descriptor if the slot is taken.
  Result<UniqueFd> TryLockSlot(uint64_t slot) const;

 private:
  CacheDirectory(std::string path, uid_t uid, gid_t gid)
      : path_(std::move(path)), uid_(uid), gid_(gid) {}
  bool Make(std::string_view name, mode_t mode) const;

  std::string path_;
  uid_t uid_;
  gid_t gid_;
};

}  // namespace unwindfs::index
