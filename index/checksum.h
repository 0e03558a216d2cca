// The 64-bit XXH3 checksum that guards all that the cache stores against damage.
#pragma once

#include <cstdint>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs::index {

// Pass one checksum as the `seed` of the next to cover several pieces.
uint64_t Checksum(Bytes bytes, uint64_t seed = 0);
Result<uint64_t> ChecksumFile(int fd);
// The same value without copying the bytes. If the file shrinks it raises SIGBUS: for workers.
Result<uint64_t> ChecksumMappedFile(int fd);

}  // namespace unwindfs::index
