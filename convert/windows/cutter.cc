#include "convert/windows/cutter.h"

#include <algorithm>
#include <utility>

#include "convert/perfdata/features.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/view_writer.h"

namespace unwindfs::windows {
namespace {

// A window is in memory until it ends, so one that has this much besides its stacks ends early.
constexpr uint64_t kMostKeptBytes = 512 << 20;
constexpr uint64_t kForgettingIntervalNs = 5'000'000'000;
// Nothing was being recorded in a longer silence: a running perf's is noticed every second.
constexpr uint64_t kLongestSilenceNs = 24ULL * 3600 * 1'000'000'000;

}  // namespace

Result<> CheckCanBeCut(const perf::Metadata& metadata) {
  for (const perf::Event& event : metadata.events) {
    const char* fault = !event.attr.Samples(perf::kSampleTime)  ? "has no times"
                        : event.attr.Samples(perf::kSampleRead) ? "has running counts"
                        : perf::IsOffCpuEvent(event) ? "is summed when perf ends; use --wall"
                                                     : nullptr;
    if (fault != nullptr) return Fail("--every cannot cut the event {}: it {}", event.name, fault);
  }
  return {};
}

Cutter::Cutter(const perf::Metadata& metadata, Bytes header, perf::ClockData clock,
               uint64_t length_ns, Machine machine, WindowSink sink)
    : metadata_(metadata),
      header_(header),
      clock_(clock),
      length_ns_(length_ns),
      sink_(std::move(sink)),
      census_(metadata.events[0].attr, std::move(machine)),
      waits_(metadata) {
  census_.BeginWindow(out_);
}

Result<> Cutter::Add(perf::RecordBatch& batch) {
  TRY(held_command_.RemoveFrom(batch.records, metadata_));
  for (const perf::Record& record : batch.records) {
    if (kept_bytes_ > kMostKeptBytes) CutAt(latest_ns_ + 1);
    if (record.time_ns != 0) AdvanceTo(record.time_ns);
    const perf::Attr& attr = metadata_.events[record.event].attr;
    if (record.type == perf::RecordType::kSample) {
      TRY(AddSample(record, attr));
      continue;
    }
    TRY(census_.Follow(record, attr, out_));
    TRY(waits_.Follow(record));
    out_.Append(record.bytes());
    kept_bytes_ += record.size;
  }
  Flush();
  return {};
}

// Most of the largest copy is empty. One word of that stays, to show that the stack ended.
Result<> Cutter::AddSample(const perf::Record& record, const perf::Attr& attr) {
  perf::Sample sample;
  TRY(perf::ParseSample(record, attr, sample));
  census_.DescribeSample(sample, out_);
  const size_t start = out_.size();
  const size_t room = AlignUp(sample.stack.size(), 8) + 8;
  if (room < sample.stack_area.size()) {
    const size_t area = sample.stack_area.data() - record.data;
    out_.Append(record.bytes().first(area + sample.stack.size()));
    out_.Zeros(room - sample.stack.size());
    out_.Append(record.bytes().subspan(area + sample.stack_area.size()));
    out_.Patch(start + area - 8, uint64_t{room});
    out_.Patch(start + 6, static_cast<uint16_t>(out_.size() - start));
  } else {
    out_.Append(record.bytes());
  }
  waits_.FollowSample(record.event, sample, out_.bytes().subspan(start));
  last_sample_ns_ = std::max(last_sample_ns_, record.time_ns);
  kept_bytes_ += record.size - sample.stack_area.size();
  return {};
}

void Cutter::AdvanceTo(uint64_t time_ns) {
  if (!from_ns_) BeginWindow(time_ns);
  while (time_ns >= std::min(to_ns_, cut_ns_.value_or(UINT64_MAX))) {
    const bool is_cut = cut_ns_ && *cut_ns_ <= to_ns_;
    const uint64_t edge_ns = is_cut ? std::max(*cut_ns_, latest_ns_ + 1) : to_ns_;
    if (edge_ns > time_ns) break;
    EndWindow(edge_ns);
    if (is_cut) {
      cut_ns_.reset();
      clock_.wall_ns += std::exchange(step_ns_, 0);
    }
    latest_ns_ = time_ns - edge_ns > kLongestSilenceNs ? time_ns : edge_ns;
    BeginWindow(latest_ns_);
    census_.BeginWindow(out_);
    WriteEdge(latest_ns_);
    waits_.BeginWindow(latest_ns_, census_, out_);
  }
  latest_ns_ = std::max(latest_ns_, time_ns);
  if (latest_ns_ < forgotten_ns_ + kForgettingIntervalNs) return;
  forgotten_ns_ = latest_ns_;
  census_.ForgetEnded();
  waits_.ForgetEnded(census_);
}

void Cutter::CutAt(uint64_t time_ns, int64_t step_ns) {
  cut_ns_ = std::min(time_ns, cut_ns_.value_or(UINT64_MAX));
  step_ns_ += step_ns;
}

void Cutter::Finish() {
  if (!from_ns_) BeginWindow(latest_ns_ = clock_.clock_ns);
  EndWindow(latest_ns_ + 1);
}

int64_t Cutter::TimeOfDay(uint64_t time_ns) const {
  return static_cast<int64_t>(time_ns - clock_.clock_ns + clock_.wall_ns);
}

void Cutter::BeginWindow(uint64_t time_ns) {
  from_ns_ = time_ns;
  to_ns_ = time_ns + length_ns_ - static_cast<uint64_t>(TimeOfDay(time_ns)) % length_ns_;
  last_sample_ns_ = kept_bytes_ = 0;
  sink_.begin(TimeOfDay(time_ns));
  // A later feature takes the place of the header's.
  const perf::ClockData clock{clock_.clockid, static_cast<uint64_t>(TimeOfDay(time_ns)), time_ns};
  ByteWriter head;
  head.Append(header_);
  for (const auto& [feature, bytes] : perf::EncodeFeatures({.clock = clock})) {
    if (feature == perf::Feature::kClockData) perf::WriteFeatureRecord(feature, bytes, head);
  }
  sink_.write(head.bytes());
}

void Cutter::EndWindow(uint64_t time_ns) {
  waits_.EndWindow(time_ns, census_, out_);
  WriteEdge(time_ns);
  Flush();
  sink_.end(TimeOfDay(last_sample_ns_ != 0 ? last_sample_ns_ : time_ns));
}

void Cutter::WriteEdge(uint64_t time_ns) {
  const size_t start = perf::BeginRecord(perf::RecordType::kLostSamples, 0, out_);
  out_.U64(0);
  perf::WriteSampleId({.time_ns = time_ns, .cpu = 0}, metadata_.events[0].attr, out_);
  perf::EndRecord(start, out_);
}

// The records are in order, and it takes two rounds for a reader to know that.
void Cutter::Flush() {
  if (!from_ns_ || out_.size() == 0) return;
  for (int round = 0; round < 2; ++round) {
    perf::EndRecord(perf::BeginRecord(perf::RecordType::kFinishedRound, 0, out_), out_);
  }
  sink_.write(out_.bytes());
  out_.Clear();
}

}  // namespace unwindfs::windows
