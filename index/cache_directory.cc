#include "index/cache_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "convert/base/log.h"

namespace unwindfs::index {
namespace {

bool MakePrivateDirectories(const std::filesystem::path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return true;
  if (errno != ENOENT || !path.has_parent_path()) return false;
  return MakePrivateDirectories(path.parent_path()) &&
         (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST);
}

bool HoldsOnlyACache(const std::string& path) {
  std::error_code error;
  for (std::filesystem::directory_iterator it(path, error), end; it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (!name.starts_with("index.db") && name != "views" && name != "lock" && name != "damaged") {
      return false;
    }
  }
  return !error;
}

}  // namespace

Result<CacheDirectory> CacheDirectory::Open(const std::string& path) {
  if (!MakePrivateDirectories(path)) return FailErrno("cannot create the directory");
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  struct stat status {};
  struct stat parent {};
  errno = error.value();
  if (error || stat(real.c_str(), &status) != 0 || stat(real.parent_path().c_str(), &parent) != 0) {
    return FailErrno("cannot open the directory");
  }
  if (!S_ISDIR(status.st_mode)) return Fail("not a directory");
  // Anybody could have made an entry of a directory like /tmp.
  if (status.st_uid != geteuid() && (geteuid() != 0 || (parent.st_mode & S_IWOTH) != 0)) {
    return Fail("the directory belongs to uid {}: run as that user, or choose another",
                status.st_uid);
  }
  // A directory that holds other things keeps its mode. The cache's own entries are private.
  const bool is_private =
      (status.st_mode & 077) == 0 || (HoldsOnlyACache(real) && chmod(real.c_str(), 0700) == 0);
  if (!is_private && (status.st_mode & 022) != 0) {
    return Fail("other users can write to the directory: give the cache one of its own");
  }
  return CacheDirectory(real, status.st_uid, status.st_gid);
}

// Opens nothing: closing any descriptor of the index would drop this process's SQLite locks.
bool CacheDirectory::Make(std::string_view name, mode_t mode) const {
  const std::string path = *this / name;
  const auto make = [&] {
    return (S_ISDIR(mode) ? mkdir(path.c_str(), mode & 0777) : mknod(path.c_str(), mode, 0)) == 0;
  };
  // The whole cache may have been removed under a running daemon.
  if (!make() && (errno != ENOENT || !MakePrivateDirectories(path_) || !make())) {
    return errno == EEXIST;
  }
  return uid_ == geteuid() || lchown(path.c_str(), uid_, gid_) == 0;
}

void CacheDirectory::GiveToOwner(int fd) const {
  if (uid_ != geteuid() && fchown(fd, uid_, gid_) != 0) {
    Log(LogLevel::kWarning, "cannot give a file in {} to uid {}", path_, uid_);
  }
}

Result<UniqueFd> CacheDirectory::LockIndex() const {
  MakePrivateDirectories(path_);
  UniqueFd fd(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), LOCK_EX)) != 0) {
    return FailErrno("cannot lock the cache");
  }
  return fd;
}

Result<UniqueFd> CacheDirectory::TryLockSlot(uint64_t slot) const {
  if (!MakeFile("lock")) return FailErrno("cannot create the cache's lock file");
  UniqueFd fd(open((*this / "lock").c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(slot >> 2);
  range.l_len = 1;
  if (fd && fcntl(fd.get(), F_OFD_SETLK, &range) == 0) return fd;
  if (fd && (errno == EAGAIN || errno == EACCES)) return UniqueFd();
  return FailErrno("cannot lock the cache");
}

}  // namespace unwindfs::index
