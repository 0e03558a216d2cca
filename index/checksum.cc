#include "index/checksum.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // Gives the same values with the widest vectors that the CPU has.
#endif

#include "convert/base/file_io.h"

namespace unwindfs {

uint64_t Checksum(Bytes bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Result<uint64_t> ChecksumFile(int fd) {
  Blob piece(size_t{128} << 10);  // This size is part of the stored format.
  uint64_t checksum = 0;
  for (uint64_t offset = 0;; offset += piece.size()) {
    const size_t size = TRY(ReadFullAt(fd, piece, offset));
    checksum = Checksum(Bytes(piece).first(size), checksum);
    if (size < piece.size()) return checksum;
  }
}

}  // namespace unwindfs
