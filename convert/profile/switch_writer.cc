#include "convert/profile/switch_writer.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <utility>

#include "convert/perfdata/record_frame.h"

namespace unwindfs::profile {

SwitchWriter::SwitchWriter(const Profile& profile, const std::vector<TimeSpan>& spans,
                           perf::ViewWriter& writer, ShowThread show_thread)
    : writer_(writer),
      show_thread_(std::move(show_thread)),
      counts_running_(profile.metrics.has_wall) {
  const std::vector<MetricRole>& roles = profile.metrics.roles;
  event_ =
      &profile.metadata.events[std::ranges::find(roles, MetricRole::kSwitchStack) - roles.begin()];
  for (const TimeSpan& span : spans) {
    const bool runs = span.state == TaskState::kRunning;
    marks_.push_back({span.start_ns, runs ? Edge::kRunStarts : Edge::kWaitStarts, &span});
    marks_.push_back({span.end_ns, runs ? Edge::kRunEnds : Edge::kWaitEnds, &span});
  }
  std::ranges::stable_sort(marks_, {},
                           [](const Mark& mark) { return std::pair(mark.time_ns, mark.edge); });
}

Result<> SwitchWriter::AdvanceTo(const perf::SampleId& id) {
  const auto write_before = [&](Edge edge) -> Result<> {
    while (next_ < marks_.size() &&
           std::pair(marks_[next_].time_ns, marks_[next_].edge) < std::pair(id.time_ns, edge)) {
      TRY(Write(marks_[next_++]));
      TRY(writer_.Commit());
    }
    return {};
  };
  TRY(write_before(Edge::kWaitEnds));
  if (id.cpu != UINT32_MAX) threads_[id.tid].cpu = id.cpu;
  return write_before(Edge::kWaitStarts);
}

void SwitchWriter::Precede(const perf::SampleId& id) {
  ThreadEdges& thread = threads_[id.tid];
  const bool is_timed = counts_running_ && id.tid != 0 && id.tid != perf::kNoPid;
  if (is_timed && id.time_ns > std::max(thread.covered_ns, thread.written_ns)) WriteSwitch(id, 0);
  thread.written_ns = id.time_ns;
}

Result<> SwitchWriter::Write(const Mark& mark) {
  const TimeSpan& span = *mark.span;
  const uint64_t event_id = event_->ids.empty() ? 0 : event_->ids[0];
  const perf::SampleId id{span.pid, span.tid, mark.time_ns,
                          event_id, event_id, threads_[span.tid].cpu};
  switch (mark.edge) {
    case Edge::kWaitEnds:
      WriteSwitch(id, 0);
      break;
    case Edge::kRunStarts:
      if (id.time_ns > threads_[span.tid].covered_ns) Precede(id);
      threads_[span.tid].covered_ns = span.end_ns;
      break;
    case Edge::kWaitStarts:
      Precede(id);
      threads_[span.tid].covered_ns = span.end_ns;
      TRY(show_thread_(span, id, event_->attr));
      WriteSwitch(
          id, PERF_RECORD_MISC_SWITCH_OUT |
                  (span.state == TaskState::kPreempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0));
      break;
    case Edge::kRunEnds:
      if (threads_[span.tid].written_ns >= id.time_ns) break;
      TRY(show_thread_(span, id, event_->attr));
      WriteSwitch(id, PERF_RECORD_MISC_SWITCH_OUT);
      WriteSwitch(id, 0);
  }
  return {};
}

void SwitchWriter::WriteSwitch(const perf::SampleId& id, uint16_t misc) {
  perf::SampleId own = id;
  own.id = own.stream_id = event_->ids.empty() ? 0 : event_->ids[0];
  const size_t start = perf::BeginRecord(perf::RecordType::kSwitch, misc, writer_.records());
  perf::WriteSampleId(own, event_->attr, writer_.records());
  perf::EndRecord(start, writer_.records());
  threads_[id.tid].written_ns = id.time_ns;
}

}  // namespace unwindfs::profile
