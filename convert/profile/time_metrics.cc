#include "convert/profile/time_metrics.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "convert/perfdata/sideband.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

// Not so for the idle task, nor for a task so far gone that it has no pid.
bool IsTimedThread(uint32_t tid) { return tid != 0 && tid != perf::kNoPid; }

bool IsOffCpu(TaskState state) {
  return state == TaskState::kBlocked || state == TaskState::kPreempted;
}

}  // namespace

TimeMetrics::HeldStack TimeMetrics::Hold(const LocatedSample& located) {
  return {.frames = {located.frames.begin(), located.frames.end()},
          .inferred = located.inferred,
          .ordinal = located.sample.ordinal};
}

Result<> TimeMetrics::AddSample(const LocatedSample& located) {
  const MetricRole role = sources_.roles[located.event];
  if (role == MetricRole::kNone || !IsTimedThread(located.sample.tid)) return {};
  if (!sources_.uses_switch_records) return AddWithoutSwitchRecords(located, role);
  if (role == MetricRole::kRunningStack) return AddRunningSample(located);
  ThreadTime& thread = threads_[located.sample.tid];
  RunUntil(thread, located.sample, located.comm);
  thread.at_switch = Hold(located);
  return {};
}

Result<> TimeMetrics::AddRecord(const perf::Record& record, const perf::Attr& attr,
                                const CommLookup& comm_of) {
  using enum perf::RecordType;
  if (!sources_.uses_switch_records || record.time_ns == 0) return {};
  if (record.type == kFork || record.type == kExit) {
    const perf::Task task = TRY(perf::ParseTask(record, attr));
    if (const auto found = threads_.find(task.tid);
        found != threads_.end() && record.type == kExit) {
      RunUntil(found->second, {task.pid, task.tid, record.time_ns}, comm_of(task.tid));
    }
    return EndThread(task.tid);  // For a FORK, an earlier thread that had the tid.
  }
  // A command is recorded from its exec, at which it is already running.
  const bool is_exec = record.type == kComm && (record.misc & perf::kMiscCommExec) != 0;
  if (!is_exec && record.type != kSwitch && record.type != kSwitchCpuWide) return {};
  const perf::SampleId id = TRY(perf::SplitSampleId(record, attr)).id;
  if (!IsTimedThread(id.tid)) return {};
  if (is_exec) {
    RunUntil(threads_[id.tid], id, comm_of(id.tid));
    return {};
  }
  if ((record.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0) return SwitchIn(id, comm_of(id.tid));
  const bool is_preempted = (record.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
  SwitchOut(id, comm_of(id.tid), is_preempted ? TaskState::kPreempted : TaskState::kBlocked);
  return {};
}

Result<> TimeMetrics::Finish() {
  std::vector<uint32_t> tids;
  tids.reserve(threads_.size());
  for (const auto& entry : threads_) tids.push_back(entry.first);
  std::ranges::sort(tids);
  for (const uint32_t tid : tids) TRY(EndThread(tid));
  return {};
}

bool TimeMetrics::RunUntil(ThreadTime& thread, const perf::SampleId& id,
                           std::string_view comm) const {
  const uint64_t since_ns = thread.id.time_ns;
  const bool was_running = thread.state == TaskState::kRunning;
  const uint64_t now_ns = std::max(since_ns, id.time_ns);
  const uint64_t known_ns = was_running ? sources_.losses.WholeUntil(since_ns, now_ns) : since_ns;
  thread.unsampled_ns += known_ns - since_ns;
  thread.id = id;
  thread.id.time_ns = now_ns;
  thread.comm = comm;
  thread.state = TaskState::kRunning;
  const bool is_whole = was_running && known_ns == now_ns;
  if (!is_whole) thread.at_switch = {};
  return is_whole;
}

Result<> TimeMetrics::AddRunningSample(const LocatedSample& located) {
  const perf::Attr& attr = metadata_.events[located.event].attr;
  ThreadTime& thread = threads_[located.sample.tid];
  const uint64_t gap_ns = located.sample.time_ns - thread.id.time_ns;
  const bool is_whole = RunUntil(thread, located.sample, located.comm);
  uint64_t length_ns = std::exchange(thread.unsampled_ns, 0);
  const uint64_t period_ns = CountsTime(attr) ? located.sample.period : SampleIntervalNs(attr);
  if (CountsTime(attr) && !is_whole) length_ns = std::max(length_ns, std::min(period_ns, gap_ns));
  // A sample vouches for no more than its period if its clock skips a mode, or if sampling was
  // paused, as with `perf record -D`.
  constexpr uint64_t kPeriodsInAPause = 10;
  const bool skips_mode = CountsTime(attr) && attr.Has(kAttrExcludeUser | kAttrExcludeKernel);
  if (period_ns != 0 && length_ns > period_ns &&
      (skips_mode || length_ns / period_ns >= kPeriodsInAPause)) {
    TRY(Emit(thread.id, thread.comm, {}, TaskState::kRunning, length_ns - period_ns));
    length_ns = period_ns;
  }
  return Emit(thread.id, thread.comm, Hold(located), TaskState::kNone, length_ns);
}

// perf's BPF program times only the switches at which a thread blocks.
Result<> TimeMetrics::AddWithoutSwitchRecords(const LocatedSample& located, MetricRole role) {
  const perf::Attr& attr = metadata_.events[located.event].attr;
  const bool is_blocked = role == MetricRole::kBlockedTime;
  return Emit(located.sample, located.comm, Hold(located),
              is_blocked ? TaskState::kBlocked : TaskState::kNone,
              is_blocked || CountsTime(attr) ? located.sample.period : SampleIntervalNs(attr));
}

void TimeMetrics::SwitchOut(const perf::SampleId& id, std::string_view comm, TaskState state) {
  ThreadTime& thread = threads_[id.tid];
  RunUntil(thread, id, comm);
  thread.state = state;
}

Result<> TimeMetrics::SwitchIn(const perf::SampleId& id, std::string_view comm) {
  ThreadTime& thread = threads_[id.tid];
  const uint64_t since_ns = thread.id.time_ns;
  if (IsOffCpu(thread.state) && id.time_ns > since_ns) {
    TRY(Emit(thread.id, thread.comm, thread.at_switch, thread.state,
             sources_.losses.WholeUntil(since_ns, id.time_ns) - since_ns));
  }
  thread.state = TaskState::kNone;
  RunUntil(thread, id, comm);
  return {};
}

Result<> TimeMetrics::EndThread(uint32_t tid) {
  const auto node = threads_.extract(tid);
  if (node.empty() || !sources_.has_wall) return {};
  const ThreadTime& thread = node.mapped();
  return Emit(thread.id, thread.comm, {}, TaskState::kRunning, thread.unsampled_ns);
}

Result<> TimeMetrics::Emit(const perf::SampleId& id, std::string_view comm, const HeldStack& stack,
                           TaskState state, uint64_t length_ns) {
  if (length_ns == 0) return {};
  frames_.clear();
  if (state != TaskState::kNone) frames_.push_back(table_.InternTaskState(state));
  frames_.insert(frames_.end(), stack.frames.begin(), stack.frames.end());
  perf::Sample sample;
  static_cast<perf::SampleId&>(sample) = id;
  sample.period = length_ns;
  sample.ordinal = stack.ordinal.value_or(std::numeric_limits<decltype(sample.ordinal)>::max());
  LocatedSample located{.event = metadata_.events.size(),
                        .sample = sample,
                        .comm = comm,
                        .frames = frames_,
                        .inferred = stack.inferred,
                        .is_span = IsOffCpu(state) && sources_.uses_switch_records};
  if (IsOffCpu(state)) TRY(emit_(located));
  ++located.event;
  return sources_.has_wall ? emit_(located) : Result<>();
}

}  // namespace unwindfs::profile
