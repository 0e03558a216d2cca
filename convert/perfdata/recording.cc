#include "convert/perfdata/recording.h"

#include <algorithm>
#include <numeric>

#include "convert/perfdata/container.h"
#include "convert/perfdata/event_table.h"
#include "convert/perfdata/limits.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/pipe_header.h"
#include "convert/perfdata/round_sorter.h"
#include "convert/perfdata/sideband.h"
#include "convert/perfdata/tail_records.h"

namespace unwindfs::perf {

class Recording::Reader {
 public:
  Reader(const RecordingFiles& files, FileSizes sizes, Container container, EventTable events,
         std::optional<uint64_t> disorder_ns)
      : files_(files),
        sizes_(std::move(sizes)),
        container_(std::move(container)),
        events_(std::move(events)),
        parts_(container_.streams.size()),
        sorter_(RoundSorter::Capacity::ForFiles(parts_.size()), disorder_ns) {}

  const Metadata& metadata() const { return container_.metadata; }
  void WatchAhead(std::function<Result<>(const Record&)> visit) { watcher_ = std::move(visit); }

  // Reads a little for each batch rather than a round at a time, so that no call takes long.
  Result<bool> Next(RecordBatch& batch) {
    batch.records.clear();
    batch.storage.clear();
    while (batch.records.empty() && !(at_end_ && sorter_.empty())) {
      for (size_t i = 0; i < kTurnsPerBatch && !at_end_ && sorter_.WantsInput(); ++i) {
        TRY(ReadOneTurn());
        if (std::exchange(may_block_, false)) break;
      }
      sorter_.Pop(batch, kBatchSize);
    }
    return !batch.records.empty();
  }

  Progress progress() const {
    Progress progress{.total_bytes = std::accumulate(sizes_.begin(), sizes_.end(), uint64_t{0})};
    for (const RecordStream& stream : container_.streams) progress.done_bytes += stream.offset();
    if (at_end_) progress.done_bytes = std::max(progress.done_bytes, progress.total_bytes);
    return progress;
  }

  ReadSummary summary() const {
    ReadSummary summary{.salvaged = !container_.finished,
                        .late_records = sorter_.late_records(),
                        .disorder_ns = sorter_.disorder_ns(),
                        .orphan_records = orphan_records_};
    for (const RecordStream& stream : container_.streams) {
      summary.salvaged |= stream.was_cut_short();
      summary.trace_bytes += stream.trace_bytes();
    }
    return summary;
  }

 private:
  static constexpr size_t kBatchSize = 512;
  static constexpr size_t kRecordsPerTurn = 128;
  static constexpr size_t kTurnsPerBatch = 5;

  struct Part {
    uint64_t time_ns = 0;  // Of its last record that had one.
    uint32_t stack_samples = 0;
    uint32_t other_samples = 0;
    bool at_end = false;
  };

  // The files of a directory are read side by side: the one that is furthest behind has its turn.
  Result<> ReadOneTurn() {
    const auto part = std::ranges::min_element(
        parts_, {}, [](const Part& each) { return std::pair(each.at_end, each.time_ns); });
    if (part->at_end) {
      at_end_ = true;
      sorter_.EndInput();
      return {};
    }
    const auto index = static_cast<uint16_t>(part - parts_.begin());
    Result<> read = ReadRecords(index);
    if (!read && index > 0) return InContext(fmt::format("data.{}", index - 1), read.error());
    return read;
  }

  Result<> ReadRecords(uint16_t index) {
    RecordStream& stream = container_.streams[index];
    Record record;
    for (size_t i = 0; i < kRecordsPerTurn && !may_block_; ++i) {
      parts_[index].at_end = !TRY(stream.Next(record));
      if (parts_[index].at_end) break;
      record.part = index;
      if (!TRY(Classify(record))) continue;
      if (watcher_ && (record.type == RecordType::kMmap2 || record.type == RecordType::kFork)) {
        TRY(watcher_(record));
      }
      sorter_.Push(record, stream.block(),
                   IsDummyTime(record.time_ns) ? RoundSorter::kOutOfTurn : RoundSorter::kInTurn);
    }
    return {};
  }

  // Sets the record's event, time and ordinal. False when the record is not to be delivered.
  Result<bool> Classify(Record& record) {
    if (record.type == RecordType::kFinishedRound) {
      if (parts_.size() == 1) sorter_.EndRound();
      may_block_ = sizes_.empty();
      return false;
    }
    if (container_.header_is_at_tail && IsPipeHeaderRecord(record.type)) return false;
    if (record.type == RecordType::kAttr) {
      return Fail("ATTR record at {:#x}: an event is defined after the header", record.offset);
    }
    if (record.type == RecordType::kFinishedInit && !has_samples_) is_described_ = true;
    if (!IsKnownKernelRecord(record.type)) return true;
    if (!TRY(events_.Identify(record))) {
      ++orphan_records_;
      return false;
    }

    Part& part = parts_[record.part];
    // The record of an event without times stays beside the one before it.
    if (!events_.IsTimed(record)) record.time_ns = part.time_ns;
    if (record.time_ns != 0 && !IsDummyTime(record.time_ns)) part.time_ns = record.time_ns;
    if (record.type == RecordType::kSample) {
      if (!std::exchange(has_samples_, true)) TRY(FetchTail());
      if (events_.HasStack(record)) {
        record.ordinal = part.stack_samples++;
        TRY(kStackSampleLimit.Check(part.stack_samples));
      } else {
        record.ordinal = part.other_samples++;
      }
    } else if (IsUntimedDescription(record, events_)) {
      if (record.type == RecordType::kMmap || record.type == RecordType::kMmap2) {
        is_described_ = true;
      }
      if (has_fetched_tail_) return false;
    }
    return true;
  }

  // When samples begin and perf has not yet described what was running, it may do so at the end.
  Result<> FetchTail() {
    if (is_described_ || sizes_.size() != 1 || !events_.has_times()) return {};
    for (const TailRecord& tail :
         TRY(FindTailRecords(TRY(OpenContainer(files_, sizes_)), events_))) {
      sorter_.Push(tail.record, tail.block, RoundSorter::kOutOfTurn);
    }
    has_fetched_tail_ = true;
    return {};
  }

  const RecordingFiles& files_;
  FileSizes sizes_;
  Container container_;
  EventTable events_;
  std::vector<Part> parts_;
  RoundSorter sorter_;
  std::function<Result<>(const Record&)> watcher_;
  uint64_t orphan_records_ = 0;
  bool has_samples_ = false;
  bool is_described_ = false;
  bool has_fetched_tail_ = false;
  bool may_block_ = false;  // A pipe's next round may be long in coming.
  bool at_end_ = false;
};

Result<Recording> Recording::Open(const RecordingFiles& files,
                                  std::optional<uint64_t> disorder_ns) {
  FileSizes sizes = TRY(MeasureFiles(files));
  Container container = TRY(OpenContainer(files, sizes));
  EventTable events = TRY(EventTable::Make(container.metadata.events));
  return Recording(std::make_unique<Reader>(files, std::move(sizes), std::move(container),
                                            std::move(events), disorder_ns));
}

Recording::Recording(std::unique_ptr<Reader> reader) : reader_(std::move(reader)) {}
Recording::Recording(Recording&&) noexcept = default;
Recording& Recording::operator=(Recording&&) noexcept = default;
Recording::~Recording() = default;

const Metadata& Recording::metadata() const { return reader_->metadata(); }
void Recording::WatchAhead(std::function<Result<>(const Record&)> visit) {
  reader_->WatchAhead(std::move(visit));
}
Result<bool> Recording::Next(RecordBatch& batch) { return reader_->Next(batch); }
Progress Recording::progress() const { return reader_->progress(); }
ReadSummary Recording::summary() const { return reader_->summary(); }

Result<> Recording::ForEach(const std::function<Result<>(const Record&)>& visit) {
  for (RecordBatch batch; TRY(Next(batch));) {
    for (const Record& record : batch.records) TRY(visit(record));
  }
  return {};
}

}  // namespace unwindfs::perf
