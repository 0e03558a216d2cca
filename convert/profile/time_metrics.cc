#include "convert/profile/time_metrics.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <variant>

#include "convert/base/text.h"
#include "convert/perfdata/sideband.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {

TimeMetrics::HeldStack TimeMetrics::Hold(const LocatedSample& located) {
  return {.frames = {located.frames.begin(), located.frames.end()},
          .inferred = located.inferred,
          .ordinal = located.sample.ordinal};
}

// Not so for the idle task, nor for a task so far gone that it has no pid.
bool TimeMetrics::IsTimed(uint32_t tid) const {
  return tid != 0 && tid != perf::kNoPid &&
         (!sources_.only_tids || sources_.only_tids->contains(tid));
}

Result<> TimeMetrics::AddSample(const LocatedSample& located) {
  const MetricRole role = sources_.roles[located.event];
  if (role == MetricRole::kNone || !IsTimed(located.sample.tid)) return {};
  if (!sources_.uses_switch_records) return AddWithoutSwitchRecords(located, role);
  if (role == MetricRole::kRunningStack) return AddRunningSample(located);
  if ((located.sample.misc & perf::kMiscSwitchOut) != 0) {
    AddFoundBlocked(located);
    return {};
  }
  ThreadTime& thread = threads_[located.sample.tid];
  RunUntil(thread, located.sample, located.comm);
  thread.at_switch = Hold(located);
  return {};
}

// The stack of a wait that was already going on. If perf saw it begin, its own stack is better.
void TimeMetrics::AddFoundBlocked(const LocatedSample& located) {
  ThreadTime& thread = threads_[located.sample.tid];
  if (IsOffCpu(thread.state) && !thread.at_switch.frames.empty()) return;
  if (std::exchange(thread.is_new, false) || !IsOffCpu(thread.state)) {
    const bool is_first = std::exchange(thread.is_unseen, false) || thread.id.time_ns == 0;
    thread.id = located.sample;
    if (is_first) thread.id.time_ns = sources_.start_ns;
    thread.comm = located.comm;
    thread.state = TaskState::kBlocked;
  }
  thread.at_switch = Hold(located);
}

Result<> TimeMetrics::AddDescription(const perf::Record& record, const perf::Attr& attr) {
  const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
  if (const auto* mmap = std::get_if<perf::Mmap>(&sideband)) mapped_pids_.insert(mmap->pid);
  const auto* comm = std::get_if<perf::Comm>(&sideband);
  if (comm == nullptr || !IsTimed(comm->tid)) return {};
  // After a thread that -t names, perf describes the first of its process, which it does not
  // follow.
  if (!described_pids_.insert(comm->pid).second && comm->tid == comm->pid) return {};
  threads_.try_emplace(comm->tid, ThreadTime{.id = {comm->pid, comm->tid, sources_.start_ns},
                                             .comm = EscapedText(comm->name),
                                             .is_unseen = true});
  return {};
}

Result<> TimeMetrics::AddRecord(const perf::Record& record, const perf::Attr& attr,
                                const CommLookup& comm_of) {
  using enum perf::RecordType;
  if (!sources_.uses_switch_records) return {};
  if (record.time_ns == 0) return AddDescription(record, attr);
  if (record.type == kFork || record.type == kExit) {
    const perf::Task task = TRY(perf::ParseTask(record, attr));
    if (const auto found = threads_.find(task.tid);
        found != threads_.end() && record.type == kExit) {
      RunUntil(found->second, {task.pid, task.tid, record.time_ns}, comm_of(task.tid));
    }
    TRY(EndThread(task.tid));  // For a FORK, an earlier thread that had the tid.
    if (record.type == kExit) threads_[task.tid].has_exited = true;
    if (record.type == kFork && IsTimed(task.tid)) {
      threads_[task.tid] = {.id = {task.pid, task.tid, record.time_ns},
                            .comm = std::string(comm_of(task.ptid)),
                            .state = TaskState::kPreempted,
                            .is_new = true};
    }
    return {};
  }
  // A command is recorded from its exec, at which it is already running.
  const bool is_exec = record.type == kComm && (record.misc & perf::kMiscCommExec) != 0;
  if (!is_exec && record.type != kSwitch && record.type != kSwitchCpuWide) return {};
  const perf::SampleId id = TRY(perf::SplitSampleId(record, attr)).id;
  if (!IsTimed(id.tid)) return {};
  if (is_exec) {
    RunUntil(threads_[id.tid], id, comm_of(id.tid));
    threads_[id.tid].has_exited = false;  // Another thread's exec takes the first one's tid.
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
  for (const uint32_t tid : tids) {
    ThreadTime& thread = threads_[tid];
    // perf also describes its own workload, without its code, whether or not it follows that. And
    // where it records whole CPUs, a thread that never ran may be outside the cgroup.
    const bool is_followed =
        !thread.is_unseen || (mapped_pids_.contains(thread.id.pid) && !sources_.is_cpu_wide);
    if (is_followed && !thread.is_new && !thread.has_exited)
      TRY(WaitUntil(thread, sources_.end_ns));
    TRY(EndThread(tid));
  }
  return {};
}

bool TimeMetrics::RunUntil(ThreadTime& thread, const perf::SampleId& id,
                           std::string_view comm) const {
  const uint64_t since_ns = thread.id.time_ns;
  const bool was_running =
      std::exchange(thread.is_unseen, false) || thread.state == TaskState::kRunning;
  const uint64_t now_ns = std::max(since_ns, id.time_ns);
  const uint64_t known_ns = was_running ? sources_.losses.WholeUntil(since_ns, now_ns) : since_ns;
  thread.unsampled_ns += known_ns - since_ns;
  thread.id = id;
  thread.id.time_ns = now_ns;
  thread.comm = comm;
  thread.state = TaskState::kRunning;
  thread.is_new = false;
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
  // It was found blocked, in a wait that is already known.
  if (IsOffCpu(thread.state) && !thread.is_new &&
      sources_.losses.WholeUntil(thread.id.time_ns, id.time_ns) == id.time_ns) {
    return;
  }
  RunUntil(thread, id, comm);
  thread.state = state;
}

Result<> TimeMetrics::WaitUntil(ThreadTime& thread, uint64_t time_ns) {
  if (std::exchange(thread.is_unseen, false)) thread.state = TaskState::kBlocked;
  const uint64_t since_ns = thread.id.time_ns;
  if (!IsOffCpu(thread.state) || time_ns <= since_ns) return {};
  return Emit(thread.id, thread.comm, thread.at_switch, thread.state,
              sources_.losses.WholeUntil(since_ns, time_ns) - since_ns);
}

Result<> TimeMetrics::SwitchIn(const perf::SampleId& id, std::string_view comm) {
  ThreadTime& thread = threads_[id.tid];
  TRY(WaitUntil(thread, id.time_ns));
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
