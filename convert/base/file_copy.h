// Copies between descriptors, inside the kernel where it can.
#pragma once

#include <cstdint>

#include "convert/base/result.h"

namespace unwindfs {

// Writes `size` bytes from `offset` in the file `from` at the current position of `to`, which may
// be a pipe. Leaves the position of `from` alone.
Result<> CopyRange(int from, uint64_t offset, uint64_t size, int to);

}  // namespace unwindfs
