// The XXH3 of a file's first bytes, read in pieces.
#pragma once

#include <array>
#include <cstdint>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs {

struct FileHash {
  uint64_t of_64_bits = 0;
  std::array<uint64_t, 2> of_128_bits{};  // The low half first.
};

// Of `size` bytes, or all if the file has fewer, and then of `more`.
Result<FileHash> HashFile(int fd, uint64_t size, Bytes more = {});

}  // namespace unwindfs
