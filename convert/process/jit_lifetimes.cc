#include "convert/process/jit_lifetimes.h"

#include <algorithm>
#include <ctime>
#include <string>
#include <utility>
#include <variant>

#include "convert/base/text.h"
#include "convert/process/file_table.h"

namespace unwindfs::process {

namespace {

bool IsJitDumpPath(std::string_view path) {
  const std::string_view name = BaseName(path);
  return name.starts_with("jit-") && (name.ends_with(".dump") || name.ends_with(".dump (deleted)"));
}

}  // namespace

const JitProcess* JitLifetimes::Find(uint32_t pid) const {
  const auto found = current_.find(pid);
  return found != current_.end() ? found->second : nullptr;
}

uint64_t JitLifetimes::StartOf(uint32_t pid) const {
  const auto started = started_ns_.find(pid);
  return started != started_ns_.end() ? started->second : 0;
}

void JitLifetimes::AddCode(const perf::Mmap& mmap, const perf::Attr& attr) {
  const bool is_anonymous = KindOf(mmap) == FileKind::kAnonymous;
  if (!is_anonymous && !IsJitDumpPath(mmap.path)) return;
  if (is_anonymous) with_jit_[mmap.pid] = {.started_ns = StartOf(mmap.pid)};
  const JitProcess*& current = current_[mmap.pid];
  if (is_anonymous && current != nullptr) return;
  JitProcess changed = current != nullptr ? *current : JitProcess{mmap.pid, StartOf(mmap.pid)};
  if (!is_anonymous) {
    constexpr size_t kMostDumps = 16;
    constexpr uint64_t kUsesClockId = uint64_t{1} << 25;  // perf_event_attr::use_clockid
    const JitDumpMapping dump{
        .identity =
            {std::string(mmap.path), {}, mmap.major, mmap.minor, mmap.inode, mmap.generation},
        .time_ns = mmap.id.time_ns,
        .is_monotonic = attr.Samples(perf::kSampleTime) && attr.Has(kUsesClockId) &&
                        attr.clockid == CLOCK_MONOTONIC};
    if (changed.dumps.size() == kMostDumps ||
        std::ranges::count(changed.dumps, dump.identity, &JitDumpMapping::identity) > 0)
      return;
    changed.dumps.push_back(dump);
    dumps_[mmap.pid].push_back(dump);
  }
  current = &states_.emplace_back(std::move(changed));
}

void JitLifetimes::Apply(const perf::Sideband& record, const perf::Attr& attr) {
  if (const auto* mmap = std::get_if<perf::Mmap>(&record)) {
    if (mmap->executable()) AddCode(*mmap, attr);
  } else if (const auto* comm = std::get_if<perf::Comm>(&record)) {
    if (!comm->exec()) return;
    started_ns_[comm->pid] = comm->id.time_ns;
    current_.erase(comm->pid);
  } else if (const auto* task = std::get_if<perf::Task>(&record)) {
    if (task->StartsProcess()) {
      current_.erase(task->pid);
      if (const JitProcess* parent = Find(task->ppid)) {
        current_[task->pid] = &states_.emplace_back(
            JitProcess{.pid = task->pid, .started_ns = task->time_ns, .parent = parent});
      }
      started_ns_[task->pid] = task->time_ns;
      if (with_jit_.contains(task->ppid)) with_jit_[task->pid] = {.started_ns = task->time_ns};
    } else if (task->type == perf::RecordType::kExit) {
      if (task->tid == task->pid) started_ns_.erase(task->pid);
      // Other threads can outlive the first.
      const auto process = with_jit_.find(task->pid);
      if (process != with_jit_.end() &&
          (task->tid == task->pid || process->second.exited_ns != 0)) {
        process->second.exited_ns = task->time_ns;
      }
    }
  }
}

}  // namespace unwindfs::process
