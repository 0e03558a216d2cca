#include "fs/job/worker_runner.h"

#include <fcntl.h>

#include "convert/base/log.h"

namespace unwindfs::job {

Result<WorkerProcess> WorkerRunner::TakeWorker() {
  static std::once_flag checked;
  std::call_once(checked, [] {
    if (LandlockAbi() > 0) return;
    Log(LogLevel::kWarning,
        "this kernel has no Landlock: conversions are confined by seccomp alone");
  });
  if (const std::lock_guard lock(spare_mutex_); spare_worker_) {
    WorkerProcess worker = *std::move(spare_worker_);
    spare_worker_.reset();
    return worker;
  }
  return WorkerProcess::Spawn(config_.worker_program);
}

WorkOrder WorkerRunner::OrderFor(Verb verb, const Task& task) const {
  WorkOrder order{.confinement = {.owner = LookUpOwner(task.owner),
                                  .parent = getpid(),
                                  .memory_bytes = config_.memory_bytes,
                                  .background = task.background},
                  .symfs = config_.symfs,
                  .buildid_dirs = config_.buildid_dirs,
                  .debuginfod = config_.debuginfod,
                  .threads = config_.threads,
                  .wants_checksum = task.wants_checksum,
                  .verb = std::move(verb)};
  if (task.stored != nullptr) order.stored = index::UnwindingRef::To(*task.stored);
  return order;
}

InputOpener InputsOf(std::vector<const perf::RecordingFiles*> inputs) {
  return [inputs = std::move(inputs)](uint32_t input, bool /*resolved*/) {
    return input < inputs.size() ? inputs[input] : nullptr;
  };
}

perf::RecordingFiles AsInput(int fd) { return {.main = Duplicate(fd)}; }

}  // namespace unwindfs::job
