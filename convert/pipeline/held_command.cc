#include "convert/pipeline/held_command.h"

#include <algorithm>
#include "convert/perfdata/sample.h"
#include "convert/perfdata/sideband.h"

namespace unwindfs::pipeline {

Result<> HeldCommand::RemoveFrom(std::vector<perf::Record>& records,
                                 const perf::Metadata& metadata) {
  if (pids_.empty() && first_time_ns_ != 0) return {};
  size_t kept = 0;
  for (const perf::Record& record : records) {
    if (!TRY(IsHeld(record, metadata.events[record.event].attr))) records[kept++] = record;
  }
  records.resize(kept);
  return {};
}

bool HeldCommand::IsOfTheRecorder(uint32_t pid) const {
  const auto parent_of = [this](uint32_t child) {
    const auto found = parents_.find(child);
    return found != parents_.end() ? found->second : perf::kNoPid;
  };
  return std::ranges::any_of(pids_, [&](uint32_t held) {
    const uint32_t recorder = parent_of(held);
    // It is the first that the recorder forks. Earlier children are from before the recorder's
    // exec.
    return recorder != perf::kNoPid &&
           (pid == recorder || (parent_of(pid) == recorder && pid > held));
  });
}

Result<bool> HeldCommand::IsHeld(const perf::Record& record, const perf::Attr& attr) {
  using enum perf::RecordType;
  // The record of the exec may be lost, and a program may take the name so as not to be seen.
  constexpr uint64_t kLongestHoldNs = 3'000'000'000;
  if (first_time_ns_ == 0) first_time_ns_ = record.time_ns;
  if (record.type == kLost || record.time_ns > first_time_ns_ + kLongestHoldNs) pids_.clear();

  if (record.type == kComm) {
    const perf::Comm comm = TRY(perf::ParseComm(record, attr));
    if (first_time_ns_ == 0 && comm.name == kHeldCommandName) return pids_.insert(comm.pid).second;
    pids_.erase(comm.pid);
  }
  if (record.type == kFork || record.type == kExit) {
    const perf::Task task = TRY(perf::ParseTask(record, attr));
    if (first_time_ns_ == 0 && task.pid == task.tid) parents_[task.pid] = task.ppid;
    if (record.type == kExit) pids_.erase(task.pid);
  }
  if (pids_.empty()) return false;
  if (record.type == kSample) {
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    const bool was_found_blocked = (sample.misc & perf::kMiscSwitchOut) != 0;
    return pids_.contains(sample.pid) || (!was_found_blocked && IsOfTheRecorder(sample.pid));
  }
  if (record.type == kMmap || record.type == kMmap2) {
    return pids_.contains(TRY(perf::ParseMmap(record, attr)).pid);
  }
  return (record.type == kSwitch || record.type == kSwitchCpuWide) &&
         pids_.contains(TRY(perf::SplitSampleId(record, attr)).id.pid);
}

}  // namespace unwindfs::pipeline
