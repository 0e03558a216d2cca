// Reads a recording in any of its forms, as metadata and then records in time order.
// One thread at a time may call it. The batches that it fills may be read by any thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::perf {

struct RecordBatch {
  std::vector<Record> records;
  std::vector<std::shared_ptr<const void>> storage;  // Keeps the records' bytes alive.
};

struct Progress {
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;  // 0 for a pipe.
};

// What reading found out. Complete once the last batch has been read.
struct ReadSummary {
  bool salvaged = false;        // Its recorder was killed, or is still running.
  uint64_t late_records = 0;    // Older than a record that had already been delivered.
  uint64_t disorder_ns = 0;     // The most by which one was older than one before it.
  uint64_t trace_bytes = 0;     // Hardware trace data, which is skipped.
  uint64_t orphan_records = 0;  // Skipped, because their id is that of no event.
};

class Recording {
 public:
  // `files` must outlive the Recording. Errors from this class do not name the recording.
  // Given the disorder_ns of an earlier reading, it holds each record back for that long, so that
  // none is late unless more would have to be held than RoundSorter::Capacity allows.
  static Result<Recording> Open(const RecordingFiles& files,
                                std::optional<uint64_t> disorder_ns = {});
  Recording(Recording&&) noexcept;
  Recording& operator=(Recording&&) noexcept;
  ~Recording();

  // Does not change after Open.
  const Metadata& metadata() const;

  // Has Next show each mapping and fork as soon as it has been read, which is before its turn.
  void WatchAhead(std::function<Result<>(const Record&)> visit);

  // Replaces the batch's contents with the next records. False at the end.
  Result<bool> Next(RecordBatch& batch);
  // Visits the remaining records. A record's bytes last only for the call.
  Result<> ForEach(const std::function<Result<>(const Record&)>& visit);

  Progress progress() const;
  ReadSummary summary() const;

 private:
  class Reader;
  explicit Recording(std::unique_ptr<Reader> reader);
  std::unique_ptr<Reader> reader_;
};

}  // namespace unwindfs::perf
