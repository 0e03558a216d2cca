#include "convert/base/file_io.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace unwindfs {
namespace {

// Calls `transfer(bytes done)` until `size` bytes have moved or it returns 0.
template <typename Transfer>
Result<size_t> TransferAll(const char* verb, size_t size, Transfer transfer) {
  size_t done = 0;
  while (done < size) {
    const ssize_t moved = transfer(done);
    if (moved == 0) break;
    if (moved < 0 && errno != EINTR) return FailErrno("cannot {}", verb);
    if (moved > 0) done += moved;
  }
  return done;
}

template <typename Transfer>
Result<> WriteEvery(size_t size, Transfer transfer) {
  if (TRY(TransferAll("write", size, transfer)) == size) return {};
  errno = ENOSPC;
  return FailErrno("cannot write");
}

}  // namespace

Result<> WriteAll(int fd, Bytes bytes) {
  return WriteEvery(bytes.size(), [&](size_t done) {
    return write(fd, bytes.data() + done, bytes.size() - done);
  });
}

Result<> WriteAllAt(int fd, Bytes bytes, uint64_t offset) {
  return WriteEvery(bytes.size(), [&](size_t done) {
    return pwrite(fd, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
  });
}

Result<size_t> ReadFull(int fd, std::span<uint8_t> buffer) {
  return TransferAll("read", buffer.size(), [&](size_t done) {
    return read(fd, buffer.data() + done, buffer.size() - done);
  });
}

Result<size_t> ReadFullAt(int fd, std::span<uint8_t> buffer, uint64_t offset) {
  return TransferAll("read", buffer.size(), [&](size_t done) {
    return pread(fd, buffer.data() + done, buffer.size() - done, static_cast<off_t>(offset + done));
  });
}

Result<std::string> ReadToEnd(int fd, size_t max_bytes) {
  std::string text;
  Blob chunk(size_t{64} << 10);
  while (true) {
    const size_t size = TRY(ReadFull(fd, chunk));
    text += AsText(Bytes(chunk).first(size));
    if (text.size() > max_bytes) return Fail("larger than the limit of {} bytes", max_bytes);
    if (size < chunk.size()) return text;
  }
}

Result<> ReadInPieces(int fd, const std::function<Result<>(Bytes)>& take, uint64_t size) {
  Blob piece(size_t{128} << 10);
  for (uint64_t offset = 0;;) {
    const size_t length = std::min(TRY(ReadFullAt(fd, piece, offset)), size - offset);
    if (length == 0) return {};
    TRY(take(Bytes(piece).first(length)));
    offset += length;
  }
}

Result<uint64_t> SizeOfFile(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return FailErrno("cannot stat");
  return status.st_size;
}

Result<UniqueFd> CreateMemoryFile() {
  UniqueFd fd(memfd_create("unwindfs", MFD_CLOEXEC));
  if (!fd) return FailErrno("cannot create a file in memory");
  return fd;
}

}  // namespace unwindfs
