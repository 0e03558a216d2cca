#include "convert/binary/regular_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

namespace unwindfs::binary {
namespace {

bool IsKernelInterface(int fd) {
  struct statfs filesystem {};
  if (fstatfs(fd, &filesystem) != 0) return true;
  switch (static_cast<uint32_t>(filesystem.f_type)) {
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
      return true;
    default:
      return false;
  }
}

int64_t NanosecondsOf(const statx_timestamp& time) {
  constexpr int64_t kLimit = INT64_MAX / 1'000'000'000 - 1;
  if (time.tv_sec > kLimit) return INT64_MAX;
  if (time.tv_sec < -kLimit) return INT64_MIN;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

std::optional<int64_t> BirthTimeIn(const struct statx& status) {
  if ((status.stx_mask & STATX_BTIME) == 0) return std::nullopt;
  return NanosecondsOf(status.stx_btime);
}

}  // namespace

UniqueFd OpenRegularFile(const std::string& path) {
  const UniqueFd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return {};
  if (!S_ISREG(status.st_mode) || IsKernelInterface(place.get())) return {};

  // Going through /proc opens the file that was checked, whatever is at its path by now.
  // O_NONBLOCK keeps another process's lease from holding up the open.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  UniqueFd file(open(("/proc/self/fd/" + std::to_string(place.get())).c_str(), kFlags));
  if (file || errno != ENOENT) return file;

  file.Reset(open(path.c_str(), kFlags));  // There is no /proc.
  struct stat opened {};
  if (!file || fstat(file.get(), &opened) != 0) return {};
  if (opened.st_dev != status.st_dev || opened.st_ino != status.st_ino) return {};
  return file;
}

std::optional<FileStamp> StampOf(int fd) {
  struct statx status {};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  FileStamp stamp{.major = status.stx_dev_major,
                  .minor = status.stx_dev_minor,
                  .inode = status.stx_ino,
                  .owner = status.stx_uid,
                  .born_ns = BirthTimeIn(status),
                  .modified_ns = NanosecondsOf(status.stx_mtime),
                  .changed_ns = NanosecondsOf(status.stx_ctime),
                  .links = status.stx_nlink};
  // The request is declared with a long, though filesystems write an int.
  uint64_t generation = 0;
  if (ioctl(fd, FS_IOC_GETVERSION, &generation) == 0) {
    stamp.generation = static_cast<uint32_t>(generation);
  }
  return stamp;
}

std::optional<int64_t> BirthTimeOf(const std::string& path) {
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status) != 0) return std::nullopt;
  return BirthTimeIn(status);
}

}  // namespace unwindfs::binary
