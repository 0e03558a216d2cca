#include "fs/upkeep/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "convert/base/file_io.h"

namespace unwindfs::upkeep {

PartialFile::PartialFile(int directory_fd, const char* name)
    : directory_fd_(directory_fd), name_(name) {
  unlinkat(directory_fd_, name_, 0);
}

PartialFile::~PartialFile() { unlinkat(directory_fd_, name_, 0); }

Result<> PartialFile::Write(const index::CachedFile& file, timespec mtime,
                            const std::function<Result<>(int fd)>& describe) const {
  const UniqueFd fd(openat(directory_fd_, name_, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
  if (!fd) return FailErrno("cannot create a file");
  TRY(CopyRange(file.fd.get(), 0, file.size, fd.get()));
  const std::array<timespec, 2> times = {mtime, mtime};
  if (futimens(fd.get(), times.data()) != 0) return FailErrno("cannot set a file's time");
  TRY(describe(fd.get()));
  if (fsync(fd.get()) != 0) return FailErrno("cannot write a file");
  return {};
}

Result<> PartialFile::WriteLink(const std::string& target) const {
  if (symlinkat(target.c_str(), directory_fd_, name_) != 0) return FailErrno("cannot make a link");
  return {};
}

Result<> PartialFile::Publish(const std::string& name) const {
  if (renameat(directory_fd_, name_, directory_fd_, name.c_str()) != 0 ||
      fsync(directory_fd_) != 0) {
    return FailErrno("cannot write {}", name);
  }
  return {};
}

bool HasSameBytes(int fd, const index::CachedFile& file) {
  if (SizeOfFile(fd) != file.size) return false;
  const Result<FileHash> there = HashFile(fd, file.size);
  const Result<FileHash> own = HashFile(file.fd.get(), file.size);
  return there && own && there->of_128_bits == own->of_128_bits;
}

}  // namespace unwindfs::upkeep
