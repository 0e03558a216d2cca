#include "convert/base/file_io.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "convert/base/xxhash.h"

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
  return FailWith(ENOSPC, "cannot write");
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

Result<> Drain(int fd, const std::function<Result<>(Bytes)>& take) {
  Blob piece(size_t{64} << 10);
  while (true) {
    const size_t size = TRY(ReadFull(fd, piece));
    TRY(take(Bytes(piece).first(size)));
    if (size < piece.size()) return {};
  }
}

Result<std::string> ReadToEnd(int fd, size_t max_bytes) {
  std::string text;
  TRY(Drain(fd, [&](Bytes bytes) -> Result<> {
    if (text.append(AsText(bytes)).size() <= max_bytes) return {};
    return Fail("larger than the limit of {} bytes", max_bytes);
  }));
  return text;
}

std::string KernelText(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd ? ReadToEnd(fd.get(), 64 << 20).value_or("") : "";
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

Result<struct stat> StatusOfFile(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return FailErrno("cannot stat it");
  return status;
}

Result<uint64_t> SizeOfFile(int fd) { return TRY(StatusOfFile(fd)).st_size; }

std::string PathOfDescriptor(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

Result<UniqueFd> CreateMemoryFile() {
  UniqueFd fd(memfd_create("unwindfs", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) return FailErrno("cannot create a file in memory");
  return fd;
}

Result<> CopyRange(int from, uint64_t offset, uint64_t size, int to) {
  const uint64_t end = offset + size;
  // Whatever stops this, the loop below either gets past it or reports it.
  while (offset < end) {
    auto position = static_cast<off_t>(offset);
    const ssize_t copied = copy_file_range(from, &position, to, nullptr, end - offset, 0);
    if (copied <= 0) break;
    offset += copied;
  }
  Blob buffer(std::min<uint64_t>(end - offset, 256 << 10));
  while (offset < end) {
    const auto piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), end - offset));
    if (TRY(ReadFullAt(from, piece, offset)) != piece.size()) {
      return FailWith(EIO, "a file shrank while it was being copied");
    }
    TRY(WriteAll(to, piece));
    offset += piece.size();
  }
  return {};
}

Result<FileHash> HashFile(int fd, uint64_t size, Bytes more) {
  // One state serves both widths.
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (XXH3_64bits_reset(state.get()) != XXH_OK) return FailErrno("cannot hash a file");
  const auto add = [&state](Bytes bytes) -> Result<> {
    XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
    return {};
  };
  TRY(ReadInPieces(fd, add, size));
  TRY(add(more));
  const XXH128_hash_t wide = XXH3_128bits_digest(state.get());
  return FileHash{XXH3_64bits_digest(state.get()), {wide.low64, wide.high64}};
}

}  // namespace unwindfs
