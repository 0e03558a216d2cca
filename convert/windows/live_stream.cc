#include "convert/windows/live_stream.h"

#include <poll.h>
#include <unistd.h>

#include <utility>

#include "convert/base/clock.h"
#include "convert/perfdata/byte_source.h"
#include "convert/perfdata/pipe_header.h"

namespace unwindfs::windows {
namespace {

constexpr int kLongestWaitMs = 350;
// perf is asked for its records several times in this long, so by then it holds none back.
constexpr uint64_t kQuietNs = 1'000'000'000;
constexpr size_t kRecordsInABatch = 512;

}  // namespace

class LiveStream::Source final : public perf::BufferedSource {
 public:
  explicit Source(int fd) : fd_(fd) {}

  bool at_end() const { return at_end_; }
  uint64_t quiet_ns() const { return MonotonicClockNs() - read_at_ns_; }
  // Until this call it waits for ever, and keeps all that it reads.
  Blob EndHeader() { return *std::exchange(header_, std::nullopt); }

 private:
  Result<size_t> Produce(std::span<uint8_t> room) override {
    // A record that ends too soon makes the stream ask again at once.
    if (std::exchange(has_waited_, false)) return 0;
    pollfd pipe{.fd = fd_, .events = POLLIN};
    has_waited_ = TEMP_FAILURE_RETRY(poll(&pipe, 1, header_ ? -1 : kLongestWaitMs)) == 0;
    if (has_waited_) return 0;
    const ssize_t size = TEMP_FAILURE_RETRY(read(fd_, room.data(), room.size()));
    if (size < 0) return FailErrno("cannot read perf's output");
    at_end_ = size == 0;
    read_at_ns_ = MonotonicClockNs();
    if (header_) header_->insert(header_->end(), room.begin(), room.begin() + size);
    return size;
  }

  int fd_;
  std::optional<Blob> header_ = Blob();
  uint64_t read_at_ns_ = 0;
  bool has_waited_ = false;
  bool at_end_ = false;
};

LiveStream::LiveStream(Source& source, perf::RecordStream stream, perf::Metadata metadata,
                       perf::EventTable events)
    : source_(&source),
      stream_(std::move(stream)),
      metadata_(std::move(metadata)),
      events_(std::move(events)),
      header_(source.EndHeader()),
      newest_read_at_ns_(MonotonicClockNs()) {}

Result<LiveStream> LiveStream::Open(int fd) {
  auto owned = std::make_unique<Source>(fd);
  Source& source = *owned;
  if (TRY(source.Peek(perf::kPipeHeaderSize)).size() < perf::kPipeHeaderSize) {
    return Fail("perf wrote nothing");
  }
  source.Consume(perf::kPipeHeaderSize);
  perf::RecordStream stream(std::move(owned), perf::Ending::kUnknown);
  perf::Metadata metadata = TRY(perf::ReadPipeHeader(stream));
  if (metadata.events.empty()) return Fail("perf's output does not begin with its events");
  uint64_t header_bytes = stream.offset();
  if (perf::Record first; TRY(stream.Next(first))) {
    header_bytes = first.offset;
    stream.PutBack(first);
  }
  perf::EventTable events = TRY(perf::EventTable::Make(metadata.events));
  LiveStream live(source, std::move(stream), std::move(metadata), std::move(events));
  live.header_.resize(header_bytes);
  return live;
}

Result<bool> LiveStream::Next(perf::RecordBatch& batch) {
  batch.records.clear();
  batch.storage.clear();
  sorter_.Pop(batch, kRecordsInABatch);
  if (!batch.records.empty()) return true;
  if (source_->at_end()) return false;
  TRY(ReadRound());
  sorter_.Pop(batch, kRecordsInABatch);
  return true;
}

Result<> LiveStream::ReadRound() {
  perf::Record record;
  for (size_t count = 0; count < kRecordsInABatch; ++count) {
    if (!TRY(stream_.Next(record))) {
      is_quiet_ = source_->quiet_ns() >= kQuietNs;
      // perf ends only the rounds in which it wrote something.
      for (int round = 0; round < 2 && is_quiet_; ++round) sorter_.EndRound();
      if (source_->at_end()) sorter_.EndInput();
      break;
    }
    is_quiet_ = false;
    if (record.type == perf::RecordType::kFinishedRound) {
      sorter_.EndRound();
      break;
    }
    if (!perf::IsKnownKernelRecord(record.type) || !TRY(events_.Identify(record))) continue;
    sorter_.Push(record, stream_.block());
    if (record.time_ns > newest_ns_) {
      newest_ns_ = record.time_ns;
      newest_read_at_ns_ = MonotonicClockNs();
    }
  }
  return {};
}

uint64_t LiveStream::NowNs() const {
  return (newest_ns_ != 0 ? newest_ns_ : start_ns_) + MonotonicClockNs() - newest_read_at_ns_;
}

std::optional<uint64_t> LiveStream::SettledNs() const {
  if (!is_quiet_ || !sorter_.empty()) return std::nullopt;
  return NowNs() - kQuietNs / 2;
}

}  // namespace unwindfs::windows
