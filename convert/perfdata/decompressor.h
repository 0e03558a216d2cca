// The records inside COMPRESSED and COMPRESSED2 records. Their payloads are one zstd stream, cut
// anywhere, so an inner record may begin in one chunk and end in a later one.
#pragma once

#include <cstdint>
#include <memory>

#include "convert/perfdata/byte_source.h"
#include "convert/perfdata/record.h"

struct ZSTD_DCtx_s;

namespace unwindfs::perf {

class Decompressor final : public BufferedSource {
 public:
  Decompressor();

  // Takes the next chunk, once Peek has come up short. Its bytes must last until that happens
  // again.
  Result<> Feed(const Record& chunk);
  uint64_t chunk_offset() const { return chunk_offset_; }

 private:
  Result<size_t> Produce(std::span<uint8_t> room) override;

  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Bytes input_;
  bool drained_ = true;
  uint64_t chunk_offset_ = 0;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
};

}  // namespace unwindfs::perf
