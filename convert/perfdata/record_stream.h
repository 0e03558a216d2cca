// Cuts one file of a recording into records, in file order, opening compressed ones on the way.
#pragma once

#include <cstdint>
#include <memory>

#include "convert/perfdata/byte_source.h"
#include "convert/perfdata/decompressor.h"
#include "convert/perfdata/record.h"

namespace unwindfs::perf {

// What it means when the bytes end inside a record.
enum class Ending {
  kStated,   // The header says where they end, so the file is damaged.
  kUnknown,  // The recorder was killed, or is still writing.
};

class RecordStream {
 public:
  RecordStream(std::unique_ptr<ByteSource> source, Ending ending)
      : source_(std::move(source)), ending_(ending) {}

  // Sets all but the record's time, event, ordinal and part. False at the end.
  Result<bool> Next(Record& record);
  // Makes Next give the record that it has just given once more.
  void PutBack(const Record& record) { put_back_ = record; }
  // The bytes that follow the TRACING_DATA record just given. They are skipped if not asked for.
  Result<Blob> TakeTrailer();

  // Holds the record just given.
  const std::shared_ptr<const Block>& block() const { return current_->block(); }
  uint64_t offset() const { return source_->offset(); }
  bool was_cut_short() const { return was_cut_short_; }
  uint64_t trace_bytes() const { return trace_bytes_; }

 private:
  Result<bool> TakeRecord(ByteSource& source, uint64_t offset, Record& record);
  Result<> NoteTrailer(const Record& record);
  Result<> ConsumeTrailer(Blob* copy);
  Result<bool> End();

  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<Decompressor> decompressor_;
  ByteSource* current_ = source_.get();
  Ending ending_;
  Record put_back_;
  uint64_t trailer_size_ = 0;
  uint64_t trace_bytes_ = 0;
  bool was_cut_short_ = false;
};

}  // namespace unwindfs::perf
