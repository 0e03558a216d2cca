#include "convert/perfdata/decompressor.h"

#include <zstd.h>

#include <algorithm>

#include "convert/base/check.h"
#include "convert/perfdata/limits.h"

namespace unwindfs::perf {

Decompressor::Decompressor() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) { CHECK(context_); }

Result<> Decompressor::Feed(const Record& chunk) {
  Cursor in = chunk.Body();
  input_ = chunk.type == RecordType::kCompressed2 ? in.Take(in.U64()) : in.Rest();
  if (!in.ok()) return in.Fail("COMPRESSED2 record");
  drained_ = false;
  chunk_offset_ = chunk.offset;
  bytes_in_ += input_.size();
  return {};
}

Result<size_t> Decompressor::Produce(std::span<uint8_t> room) {
  // Little enough that the records are still in the cache when they are read.
  constexpr size_t kStepSize = 128 << 10;
  ZSTD_outBuffer out{room.data(), std::min(room.size(), kStepSize), 0};
  while (out.pos == 0 && !drained_) {
    ZSTD_inBuffer in{input_.data(), input_.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      return Fail("compressed record at {:#x}: {}", chunk_offset_, ZSTD_getErrorName(status));
    }
    input_ = input_.subspan(in.pos);
    drained_ = input_.empty() && out.pos < out.size;
  }
  bytes_out_ += out.pos;
  if (bytes_out_ > kFreeExpansionBytes) TRY(kExpansionLimit.Check(bytes_out_ / bytes_in_));
  return out.pos;
}

}  // namespace unwindfs::perf
