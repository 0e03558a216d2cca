// How the index stores what the unwinder found for one sample. Every number is an unsigned LEB128:
//
//   size of the rest | stop | JIT frames | count, frames... | count, stack offsets read...
//
// Frames and offsets are differences from the one before, or from 0, with the sign in the lowest
// bit. This is a stored format.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs {

void EncodeChain(const Unwound& chain, ByteWriter& out);

// Each chain's bytes, without their size.
Result<std::vector<Bytes>> SplitChains(Bytes chains);

class ChainDecoder {
 public:
  // The result is valid until the next call.
  Result<Unwound> Decode(Bytes chain);

 private:
  std::vector<RuntimeAddr> frames_;
  std::vector<uint16_t> reads_;
};

}  // namespace unwindfs
