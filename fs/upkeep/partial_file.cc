#include "fs/upkeep/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "convert/base/file_io.h"

namespace unwindfs::upkeep {
namespace {

constexpr size_t kCopyBytes = 1 << 20;

// Calls `use` on each piece of the file, with its offset.
Result<> ForEachPiece(const index::CachedFile& file,
                      const std::function<Result<>(Bytes, uint64_t)>& use) {
  Blob buffer(std::min<uint64_t>(file.size, kCopyBytes));
  for (uint64_t offset = 0; offset < file.size; offset += buffer.size()) {
    buffer.resize(std::min<uint64_t>(file.size - offset, kCopyBytes));
    if (TRY(ReadFullAt(file.fd.get(), buffer, offset)) != buffer.size()) {
      return Fail("a cached file has shrunk");
    }
    TRY(use(buffer, offset));
  }
  return {};
}

}  // namespace

PartialFile::PartialFile(int directory_fd, const char* name)
    : directory_fd_(directory_fd), name_(name) {
  unlinkat(directory_fd_, name_, 0);
}

PartialFile::~PartialFile() { unlinkat(directory_fd_, name_, 0); }

Result<> PartialFile::Write(const index::CachedFile& file, timespec mtime,
                            const std::function<Result<>(int fd)>& describe) const {
  const UniqueFd fd(openat(directory_fd_, name_, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
  if (!fd) return FailErrno("cannot create a file");
  TRY(ForEachPiece(file, [&](Bytes piece, uint64_t) { return WriteAll(fd.get(), piece); }));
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
  struct stat status {};
  if (fstat(fd, &status) != 0 || static_cast<uint64_t>(status.st_size) != file.size) return false;
  Blob stored;
  const auto compare = [&](Bytes piece, uint64_t offset) -> Result<> {
    stored.resize(piece.size());
    TRY(ReadFullAt(fd, stored, offset));
    if (!std::equal(piece.begin(), piece.end(), stored.begin())) return Fail("they differ");
    return {};
  };
  return ForEachPiece(file, compare).has_value();
}

}  // namespace unwindfs::upkeep
