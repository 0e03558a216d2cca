// Packs records into COMPRESSED records, as `perf record -z` does: all are parts of one zstd
// stream.
#pragma once

#include <cstddef>
#include <memory>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"

struct ZSTD_CCtx_s;

namespace unwindfs::perf {

class Compressor {
 public:
  Compressor();

  // Appends records from which all of `records` can be read.
  Result<> Pack(Bytes records, ByteWriter& out);
  // The header feature that tells a reader how to.
  Blob Feature() const;

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  uint64_t plain_bytes_ = 0;
  uint64_t packed_bytes_ = 0;
};

}  // namespace unwindfs::perf
