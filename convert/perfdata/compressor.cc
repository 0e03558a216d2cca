#include "convert/perfdata/compressor.h"

#include <zstd.h>

#include <algorithm>

#include "convert/base/check.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::perf {
namespace {

constexpr int kCompressionLevel = 9;
// perf unpacks each record into a buffer of the size that the header feature states.
constexpr size_t kPlainBytesInARecord = 512 << 10;
constexpr size_t kPackedBytesInARecord = kMaxRecordSize - 2 * kRecordHeaderSize;

}  // namespace

Compressor::Compressor() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  CHECK(context_);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, kCompressionLevel);
}

Result<> Compressor::Pack(Bytes records, ByteWriter& out) {
  plain_bytes_ += records.size();
  while (!records.empty()) {
    ZSTD_inBuffer in{records.data(), std::min(records.size(), kPlainBytesInARecord), 0};
    records = records.subspan(in.size);
    for (size_t left = 1; left > 0;) {
      const size_t start = BeginRecord(RecordType::kCompressed, 0, out);
      ZSTD_outBuffer room{out.Extend(kPackedBytesInARecord), kPackedBytesInARecord, 0};
      left = ZSTD_compressStream2(context_.get(), &room, &in, ZSTD_e_flush);
      if (ZSTD_isError(left) != 0) return Fail("cannot compress: {}", ZSTD_getErrorName(left));
      // It is not padded, since all of its body is taken for the stream's.
      out.Truncate(start + kRecordHeaderSize + room.pos);
      out.Patch(start + 6, static_cast<uint16_t>(out.size() - start));
      packed_bytes_ += room.pos;
    }
  }
  return {};
}

Blob Compressor::Feature() const {
  constexpr uint32_t kZstd = 1;
  ByteWriter out;
  out.U32(0);  // The version.
  out.U32(kZstd);
  out.U32(kCompressionLevel);
  out.U32(static_cast<uint32_t>(plain_bytes_ / std::max<uint64_t>(packed_bytes_, 1)));
  out.U32(2 * kPlainBytesInARecord);
  return out.ToBlob();
}

}  // namespace unwindfs::perf
