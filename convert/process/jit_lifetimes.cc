#include "convert/process/jit_lifetimes.h"

#include <variant>

#include "convert/process/file_table.h"

namespace unwindfs::process {

void JitLifetimes::Apply(const perf::Sideband& record) {
  if (const auto* mmap = std::get_if<perf::Mmap>(&record)) {
    if (!mmap->executable() || KindOf(*mmap) != FileKind::kAnonymous) return;
    const auto started = started_ns_.find(mmap->pid);
    with_jit_[mmap->pid] = {.started_ns = started != started_ns_.end() ? started->second : 0};
  } else if (const auto* comm = std::get_if<perf::Comm>(&record)) {
    if (comm->exec()) started_ns_[comm->pid] = comm->id.time_ns;
  } else if (const auto* task = std::get_if<perf::Task>(&record)) {
    if (task->StartsProcess()) {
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
