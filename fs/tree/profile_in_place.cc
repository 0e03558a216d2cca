#include "fs/tree/profile_in_place.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "convert/base/file_io.h"
#include "convert/profile/trailer.h"

namespace unwindfs::tree {

struct ProfileInPlace::File {
  // On NFS, fstat may answer from a cache.
  Result<int64_t> CtimeNs() const {
    struct statx status {};
    if (statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_CTIME, &status) != 0) {
      return FailErrno("cannot examine it");
    }
    return status.stx_ctime.tv_sec * 1'000'000'000 + status.stx_ctime.tv_nsec;
  }

  Result<bool> HasItsBytes() const {
    return profile::ChecksumInFooter(fd.get(), size) == checksum &&
           TRY(HashFile(fd.get(), size - 8)).of_64_bits == checksum;
  }

  // A write changes the ctime before it changes a byte. So do a rename, a chmod and an unlink,
  // after which the checksum vouches for the new ctime.
  Result<Blob> Read(uint64_t offset, size_t count) {
    Blob bytes(count);
    for (int tries = 0; tries < 8; ++tries) {
      const int64_t vouched_ns = ctime_ns;
      const bool is_whole = TRY(ReadFullAt(fd.get(), bytes, offset)) == count;
      const int64_t now_ns = TRY(CtimeNs());
      if (is_whole && now_ns == vouched_ns) return bytes;
      index::WaitForClockToPass(now_ns);
      if (!TRY(HasItsBytes())) break;
      ctime_ns = now_ns;
    }
    return Fail("it was overwritten while it was open");
  }

  UniqueFd fd;
  uint64_t size = 0;
  std::atomic<int64_t> ctime_ns = 0;
  uint64_t checksum = 0;
};

ProfileInPlace::ProfileInPlace(UniqueFd fd, const index::RecordingId& id, uint64_t checksum,
                               std::string path, StallGuard& guard)
    : file_(new File{std::move(fd), id.size, id.ctime_ns, checksum}),
      path_(std::move(path)),
      guard_(guard) {}

// Closing a file waits for its filesystem too.
ProfileInPlace::~ProfileInPlace() {
  std::thread([file = std::move(file_)] {}).detach();
}

Result<Blob> ProfileInPlace::Read(uint64_t offset, size_t size) const {
  return guard_.Run<Blob>(path_, [file = file_, offset, size](const StallGuard::Step&) {
    return file->Read(offset, size);
  });
}

Result<index::CachedFile> ProfileInPlace::CopyToMemory() const {
  constexpr uint64_t kPieceBytes = 1 << 20;
  index::CachedFile copy{.fd = TRY(CreateMemoryFile()), .size = file_->size};
  for (uint64_t at = 0; at < copy.size; at += kPieceBytes) {
    const Blob piece = TRY(Read(at, std::min(kPieceBytes, copy.size - at)));
    TRY(WriteAll(copy.fd.get(), piece));
  }
  return copy;
}

}  // namespace unwindfs::tree
