#include "convert/perfdata/record_stream.h"

#include <algorithm>
#include <utility>

#include "convert/perfdata/limits.h"

namespace unwindfs::perf {
namespace {

bool IsCompressed(RecordType type) {
  return type == RecordType::kCompressed || type == RecordType::kCompressed2;
}

bool HasTrailer(RecordType type) {
  return type == RecordType::kAuxtrace || type == RecordType::kTracingData;
}

}  // namespace

Result<bool> RecordStream::Next(Record& record) {
  if (put_back_.data != nullptr) {
    record = std::exchange(put_back_, {});
    return true;
  }
  if (trailer_size_ > 0) TRY(ConsumeTrailer(nullptr));
  while (true) {
    if (decompressor_ && TRY(TakeRecord(*decompressor_, decompressor_->chunk_offset(), record))) {
      if (IsCompressed(record.type) || HasTrailer(record.type)) {
        return Fail("compressed record at {:#x}: holds a record that cannot be compressed",
                    record.offset);
      }
      return true;
    }
    if (!TRY(TakeRecord(*source_, source_->offset(), record))) return End();
    if (HasTrailer(record.type)) TRY(NoteTrailer(record));
    if (!IsCompressed(record.type)) return true;
    if (!decompressor_) decompressor_ = std::make_unique<Decompressor>();
    TRY(decompressor_->Feed(record));
  }
}

// False when the source does not hold a whole record.
Result<bool> RecordStream::TakeRecord(ByteSource& source, uint64_t offset, Record& record) {
  Bytes bytes = TRY(source.Peek(kRecordHeaderSize));
  if (bytes.size() < kRecordHeaderSize) return false;
  const auto header = Load<uint64_t>(bytes.data());
  const auto size = static_cast<uint16_t>(header >> 48);
  if (size < kRecordHeaderSize) {
    // After a crash, a file can end in blocks that were never written.
    if (header == 0 && ending_ == Ending::kUnknown && &source == source_.get()) return false;
    return Fail("record at {:#x}: its size is {}, less than its own header", offset, size);
  }
  bytes = TRY(source.Peek(size));
  if (bytes.size() < size) return false;
  record = {.data = bytes.data(),
            .offset = offset,
            .type = static_cast<RecordType>(header),
            .misc = static_cast<uint16_t>(header >> 32),
            .size = size};
  source.Consume(size);
  current_ = &source;

  // Each header says where the next is, so reading them is a chain of cache misses. But samples
  // with stacks are nearly of one size, which makes a guess worth fetching.
  constexpr size_t kRecordsAhead = 4;
  if (const size_t ahead = kRecordsAhead * size; ahead + 128 < bytes.size()) {
    for (const int near : {-64, 0, 64}) __builtin_prefetch(bytes.data() + ahead + near);
  }
  return true;
}

Result<> RecordStream::NoteTrailer(const Record& record) {
  Cursor in = record.Body();
  trailer_size_ = record.type == RecordType::kAuxtrace ? in.U64() : in.U32();
  if (!in.ok()) return in.Fail("record");
  if (record.type == RecordType::kAuxtrace) trace_bytes_ += trailer_size_;
  return {};
}

Result<Blob> RecordStream::TakeTrailer() {
  TRY(kFeatureSizeLimit.Check(trailer_size_));
  Blob trailer;
  TRY(ConsumeTrailer(&trailer));
  return trailer;
}

Result<> RecordStream::ConsumeTrailer(Blob* copy) {
  while (trailer_size_ > 0) {
    Bytes bytes = TRY(source_->Peek(1));
    if (bytes.empty()) {
      if (ending_ == Ending::kStated || copy != nullptr) {
        return Fail("the data ends at {:#x}, inside a record's trace data", source_->offset());
      }
      was_cut_short_ = true;
      trailer_size_ = 0;
    }
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), trailer_size_));
    if (copy != nullptr) copy->insert(copy->end(), bytes.begin(), bytes.end());
    source_->Consume(bytes.size());
    trailer_size_ -= bytes.size();
  }
  return {};
}

Result<bool> RecordStream::End() {
  const size_t left = TRY(source_->Peek(1)).size();
  if (left > 0 && ending_ == Ending::kStated) {
    return Fail("record at {:#x}: runs past the end of the data, {} bytes on", offset(), left);
  }
  // perf can finish a file without the last bytes of its zstd stream.
  if (left > 0 || (decompressor_ && !TRY(decompressor_->Peek(1)).empty())) was_cut_short_ = true;
  return false;
}

}  // namespace unwindfs::perf
