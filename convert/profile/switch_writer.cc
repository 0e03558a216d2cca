#include "convert/profile/switch_writer.h"

#include <absl/container/flat_hash_map.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <map>
#include <utility>

#include "convert/perfdata/record_frame.h"

namespace unwindfs::profile {
namespace {

struct ThreadEntries {
  std::vector<TimeSpan> waits;
  std::map<uint64_t, uint64_t> runs;  // The running time that was counted at each time.
};

// Each run goes as late as it can: before its sample, and between the waits.
std::vector<TimeSpan> LaidOut(TimeSpan run, ThreadEntries entries) {
  std::ranges::sort(entries.waits, {}, &TimeSpan::start_ns);
  std::vector<TimeSpan> spans = entries.waits;
  uint64_t earliest_ns = 1;  // A time of 0 is no time.
  for (auto [time_ns, left_ns] : entries.runs) {
    auto wait = std::ranges::lower_bound(entries.waits, time_ns, {}, &TimeSpan::start_ns);
    for (run.end_ns = time_ns; left_ns > 0 && run.end_ns > earliest_ns;) {
      const bool has_wait = wait != entries.waits.begin();
      const uint64_t floor_ns = std::max(earliest_ns, has_wait ? (--wait)->end_ns : 0);
      if (floor_ns < run.end_ns) {
        run.start_ns = run.end_ns - std::min(left_ns, run.end_ns - floor_ns);
        left_ns -= run.end_ns - run.start_ns;
        spans.push_back(run);
      }
      run.end_ns = has_wait ? wait->start_ns : 0;
    }
    earliest_ns = std::max(earliest_ns, time_ns);
  }
  std::ranges::sort(spans, {}, &TimeSpan::start_ns);
  return spans;
}

}  // namespace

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

std::vector<TimeSpan> SelectedSpans(const Profile& profile) {
  const size_t off_cpu = profile.metadata.events.size();
  std::map<std::pair<uint32_t, uint32_t>, ThreadEntries> threads;
  absl::flat_hash_map<uint32_t, uint64_t> switch_times;  // By ordinal.
  for (const SampleEntry& sample : profile.samples) {
    const StackTotals& stack = profile.stacks[sample.stack];
    if (stack.event < off_cpu && profile.metrics.roles[stack.event] == MetricRole::kSwitchStack) {
      switch_times[sample.ordinal] = sample.time_ns;
    }
    if (profile.events[stack.event].kind != EventKind::kMetric) continue;
    const Thread& thread = profile.threads[stack.thread];
    ThreadEntries& entries = threads[{thread.pid, thread.tid}];
    const TaskState state = profile.StateOf(stack);
    if (stack.event == off_cpu) {
      entries.waits.push_back(
          {thread.pid, thread.tid, sample.time_ns, sample.time_ns + sample.weight, state});
      if (stack.depth > 1) entries.waits.back().moved_sample = sample.ordinal;
    } else if (!IsOffCpu(state)) {
      entries.runs[sample.time_ns] += sample.weight;
    }
  }

  std::vector<TimeSpan> spans;
  for (auto& [task, entries] : threads) {
    TimeSpan running;  // The latest stretch of runs without a gap.
    for (TimeSpan& span : LaidOut({task.first, task.second}, std::move(entries))) {
      if (span.start_ns != running.end_ns) running.start_ns = span.start_ns;
      running.end_ns = span.state == TaskState::kRunning ? span.end_ns : 0;
      if (const auto sample = switch_times.find(span.moved_sample.value_or(UINT32_MAX));
          sample != switch_times.end() && sample->second <= span.start_ns &&
          (sample->second >= running.start_ns || !profile.metrics.has_wall)) {
        span.moved_sample.reset();
      }
      spans.push_back(span);
    }
  }
  return spans;
}

}  // namespace unwindfs::profile
