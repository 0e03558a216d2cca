#include "convert/profile/selected_time.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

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
