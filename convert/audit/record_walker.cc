#include "convert/audit/record_walker.h"

#include <algorithm>

#include "convert/audit/names_inspector.h"

namespace unwindfs::audit {

Result<> RecordWalker::Feed(Bytes bytes) {
  pending_.insert(pending_.end(), bytes.begin(), bytes.end());
  size_t done = 0;
  while (const size_t used = TRY(WalkOne(Bytes(pending_).subspan(done)))) {
    done += used;
    if (!is_decompressed_) offset_ += used;
  }
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(done));
  return {};
}

Result<> RecordWalker::Finish() {
  Tally& tally = inspector_.tally();
  if (!pending_.empty()) tally.Add(Leak::kUnknownRecords);
  if (!trailer_.empty()) {
    const size_t size = TRY(NamesInspector(tally).InspectTrailer(trailer_));
    tally.AddNonzero(Leak::kPadding, Bytes(trailer_).subspan(size));
  }
  return inner_ ? inner_->Finish() : Result<>();
}

Result<size_t> RecordWalker::WalkOne(Bytes bytes) {
  if (trace_bytes_left_ > 0) {
    const size_t size = std::min<uint64_t>(trace_bytes_left_, bytes.size());
    inspector_.tally().Add(Leak::kTraceData, size);
    trace_bytes_left_ -= size;
    return size;
  }
  Cursor in(bytes);
  const auto type = static_cast<perf::RecordType>(in.U32());
  const uint16_t misc = in.U16();
  const uint16_t size = in.U16();
  if (in.ok() && size < perf::kRecordHeaderSize) {
    return Fail("record at {:#x}: its size is {}, less than its header", offset_, size);
  }
  const Bytes body = in.Take(size - perf::kRecordHeaderSize);
  if (!in.ok()) return 0;

  Cursor fields(body, offset_ + perf::kRecordHeaderSize);
  if (type == perf::RecordType::kAttr) {
    Cursor start = fields;
    start.U32();
    const uint32_t attr_size = start.U32();
    const Bytes attr = fields.Take(attr_size == 0 ? 64 : attr_size);
    if (!fields.ok()) return fields.Fail("ATTR record");
    TRY(inspector_.InspectEvent(attr, fields.TakeWords(fields.left() / 8)));
  } else if (type == perf::RecordType::kFeature) {
    const uint64_t feature = fields.U64();
    inspector_.InspectFeature(feature, fields.Rest());
  } else if (type == perf::RecordType::kTracingData) {
    const Bytes section = in.Take(fields.U32());
    if (!in.ok()) return 0;
    inspector_.InspectFeature(static_cast<uint64_t>(perf::Feature::kTracingData), section);
  } else if (type == perf::RecordType::kFinishedRound &&
             (StartsAsTrailer(body) || !trailer_.empty())) {
    if (trailer_.size() >> 29 != 0) return Fail("its trailer is over the limit");
    const Bytes piece = fields.Rest();
    trailer_.insert(trailer_.end(), piece.begin(), piece.end());
  } else if (type == perf::RecordType::kCompressed) {
    TRY(Decompress(fields.Rest()));
  } else if (type == perf::RecordType::kCompressed2) {
    TRY(Decompress(fields.Take(fields.U64())));
  } else {
    if (type == perf::RecordType::kAuxtrace) trace_bytes_left_ = fields.U64();
    inspector_.InspectRecord(type, misc, body);
    return in.position();
  }
  if (!fields.ok()) return fields.Fail("record");
  inspector_.tally().AddNonzero(Leak::kPadding, fields.Rest());
  return in.position();
}

Result<> RecordWalker::Decompress(Bytes packed) {
  if (is_decompressed_) return Fail("compressed record at {:#x} holds another", offset_);
  if (!inner_) {
    zstd_.reset(ZSTD_createDCtx());
    if (!zstd_) return Fail("no memory to decompress the record at {:#x}", offset_);
    inner_ = std::make_unique<RecordWalker>(inspector_, offset_, true);
    unpacked_.resize(ZSTD_DStreamOutSize());
  }
  inner_->offset_ = offset_;
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  for (bool full = !packed.empty(); full || in.pos < in.size;) {
    ZSTD_outBuffer out{unpacked_.data(), unpacked_.size(), 0};
    const size_t status = ZSTD_decompressStream(zstd_.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      return Fail("compressed record at {:#x}: {}", offset_, ZSTD_getErrorName(status));
    }
    TRY(inner_->Feed(Bytes(unpacked_).first(out.pos)));
    full = out.pos == out.size;
  }
  return {};
}

}  // namespace unwindfs::audit
