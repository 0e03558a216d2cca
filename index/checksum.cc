#include "index/checksum.h"

#include <sys/mman.h>

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/base/xxhash.h"

namespace unwindfs::index {
namespace {

// A file's checksum is a chain over pieces of this size, so it is part of the stored format.
constexpr size_t kPieceBytes = size_t{128} << 10;

}  // namespace

uint64_t Checksum(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Result<uint64_t> ChecksumFile(int fd) {
  Blob piece(kPieceBytes);
  uint64_t checksum = 0;
  for (uint64_t offset = 0;; offset += piece.size()) {
    const size_t size = TRY(ReadFullAt(fd, piece, offset));
    checksum = Checksum(Bytes(piece).first(size), checksum);
    if (size < piece.size()) return checksum;
  }
}

Result<uint64_t> ChecksumMappedFile(int fd) {
  constexpr uint64_t kWindowBytes = 32 * kPieceBytes;
  const uint64_t size = TRY(SizeOfFile(fd));
  uint64_t checksum = 0;
  for (uint64_t offset = 0; offset < size; offset += kWindowBytes) {
    const size_t length = std::min(kWindowBytes, size - offset);
    void* window = mmap(nullptr, length, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, offset);
    if (window == MAP_FAILED) return FailErrno("cannot map the output");
    const Bytes bytes(static_cast<const uint8_t*>(window), length);
    for (size_t at = 0; at < length; at += kPieceBytes) {
      checksum = Checksum(bytes.subspan(at, std::min(kPieceBytes, length - at)), checksum);
    }
    munmap(window, length);
  }
  return size % kPieceBytes == 0 ? Checksum({}, checksum) : checksum;  // The last piece is short.
}

}  // namespace unwindfs::index
