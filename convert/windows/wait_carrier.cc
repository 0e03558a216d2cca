#include "convert/windows/wait_carrier.h"

#include <algorithm>
#include <bit>

#include "convert/perfdata/anchors.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/sideband.h"
#include "convert/profile/event_kind.h"

namespace unwindfs::windows {
namespace {

// Up to the period, each of a sample's fields is one word.
size_t OffsetInSample(const perf::Attr& attr, uint64_t earlier_fields) {
  return perf::kRecordHeaderSize + size_t{8} * std::popcount(attr.sample_type & earlier_fields);
}

}  // namespace

WaitCarrier::WaitCarrier(const perf::Metadata& metadata) : metadata_(metadata) {
  const bool has_records = std::ranges::any_of(metadata.events, [](const perf::Event& event) {
    return event.attr.Has(profile::kAttrContextSwitch);
  });
  const std::vector<bool> anchors = perf::AnchorEvents(metadata.events);
  for (size_t index = 0; index < metadata.events.size(); ++index) {
    samples_switches_.push_back(!anchors[index] && profile::KindOf(metadata.events[index]) ==
                                                       profile::EventKind::kSwitches);
    if (has_records && samples_switches_.back() && !switch_event_) switch_event_ = index;
  }
}

void WaitCarrier::FollowSample(uint16_t event, const perf::Sample& sample, Bytes written) {
  if (!switch_event_) return;
  Thread& thread = threads_[sample.tid];
  // A thread that was found blocked may be in a wait that perf saw begin.
  const bool was_found_blocked = (sample.misc & perf::kMiscSwitchOut) != 0;
  if (was_found_blocked && !thread.sample.empty()) return;
  thread.id = sample;
  if (!was_found_blocked) thread.switch_misc = 0;
  if (!samples_switches_[event]) return;
  thread.sample.assign(written.begin(), written.end());
  thread.sample_event = event;
  thread.cgroup = sample.cgroup;
}

Result<> WaitCarrier::Follow(const perf::Record& record) {
  using enum perf::RecordType;
  if (!switch_event_) return {};
  if (record.type == kLost) threads_.clear();  // Any of them may have moved on.
  if (record.type != kSwitch && record.type != kSwitchCpuWide) return {};
  const perf::SampleId id =
      TRY(perf::SplitSampleId(record, metadata_.events[record.event].attr)).id;
  Thread& thread = threads_[id.tid];
  thread.id = id;
  thread.switch_misc = record.misc & ~perf::kMiscCpuModeMask;
  if ((record.misc & perf::kMiscSwitchOut) == 0) thread.sample.clear();
  return {};
}

void WaitCarrier::ForgetEnded(const Census& census) {
  absl::erase_if(threads_, [&census](const auto& entry) {
    return !census.IsAlive(entry.second.id.pid, entry.first);
  });
}

void WaitCarrier::EndWindow(uint64_t time_ns, const Census& census, ByteWriter& out) {
  ForgetEnded(census);
  for (const auto& [tid, thread] : threads_) {
    if ((thread.switch_misc & perf::kMiscSwitchOut) == 0) {
      WriteSwitch(thread, perf::kMiscSwitchOut, time_ns, out);
    }
  }
}

void WaitCarrier::BeginWindow(uint64_t time_ns, Census& census, ByteWriter& out) const {
  for (const auto& [tid, thread] : threads_) {
    census.DescribeTask(thread.id.pid, tid, out);
    const bool waits = (thread.switch_misc & perf::kMiscSwitchOut) != 0;
    if (!waits) WriteSwitch(thread, 0, time_ns, out);
    if (!thread.sample.empty()) {
      census.DescribeCgroup(thread.cgroup, out);
      WriteSample(thread, time_ns, out);
    }
    if (waits) WriteSwitch(thread, thread.switch_misc, time_ns, out);
  }
}

void WaitCarrier::WriteSample(const Thread& thread, uint64_t time_ns, ByteWriter& out) const {
  constexpr uint64_t kBeforeTime = perf::kSampleIdentifier | perf::kSampleIp | perf::kSampleTid;
  constexpr uint64_t kBeforePeriod = kBeforeTime | perf::kSampleTime | perf::kSampleAddr |
                                     perf::kSampleId | perf::kSampleStreamId | perf::kSampleCpu;
  const perf::Attr& attr = metadata_.events[thread.sample_event].attr;
  const size_t start = out.size();
  out.Append(thread.sample);
  out.Patch(start + OffsetInSample(attr, kBeforeTime), time_ns);
  if (attr.Samples(perf::kSamplePeriod)) {
    out.Patch(start + OffsetInSample(attr, kBeforePeriod), uint64_t{0});
  }
}

void WaitCarrier::WriteSwitch(const Thread& thread, uint16_t misc, uint64_t time_ns,
                              ByteWriter& out) const {
  const perf::Event& event = metadata_.events[*switch_event_];
  perf::SampleId id = thread.id;
  id.time_ns = time_ns;
  id.id = id.stream_id = event.ids.empty() ? 0 : event.ids[0];
  const size_t start = perf::BeginRecord(perf::RecordType::kSwitch, misc, out);
  perf::WriteSampleId(id, event.attr, out);
  perf::EndRecord(start, out);
}

}  // namespace unwindfs::windows
