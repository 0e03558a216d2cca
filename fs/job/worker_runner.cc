#include "fs/job/worker_runner.h"

#include <sys/stat.h>
#include <unistd.h>

#include "convert/base/log.h"
#include "fs/job/packed_tree.h"

namespace unwindfs::job {
namespace {

Result<uint64_t> OutputSize(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return FailErrno("cannot stat the output");
  return status.st_size;
}

// A recorder only appends, so what was read of a file that has grown is a snapshot of it. After
// any other change, the worker may have read some of the old and some of the new.
Result<> CheckSnapshot(const Attempt& attempt, const WorkReply& reply) {
  if (attempt.is_pipe) return {};
  const index::RecordingId now = TRY(index::RecordingId::Of(*attempt.request.files));
  // A saved pipe can look finished between any two records, but it is growing every time.
  const bool is_being_recorded = reply.salvaged || attempt.is_last;
  if (now == attempt.id || (is_being_recorded && now.size > attempt.id.size)) return {};
  errno = EAGAIN;
  return FailErrno("it keeps changing while it is converted");
}

void LogWarnings(const JobRequest& request, const WorkReply& reply) {
  // An explanation says both itself, and names are resolved after the view has been made.
  if (request.spec.format == exports::kExplanation || request.spec.format == exports::kNames)
    return;
  const std::string& name = request.files->name;
  if (reply.salvaged) {
    Log(LogLevel::kWarning,
        "{}: salvaged up to its last whole record: its recorder was killed, or is still running",
        name);
  }
  if (!reply.warning.empty()) Log(LogLevel::kWarning, "{}: {}", name, reply.warning);
}

}  // namespace

JobRequest RequestForView(const JobRequest& request) {
  JobRequest for_view = request;
  for_view.spec = request.spec.View();
  for_view.copy_fd = -1;
  for_view.refresh = false;
  return for_view;
}

// An empty file is left alone: ext4 writes out a file at its close once it has been truncated.
Result<> EmptyOutput(int fd) {
  if ((TRY(OutputSize(fd)) > 0 && ftruncate(fd, 0) != 0) || lseek(fd, 0, SEEK_SET) != 0) {
    return FailErrno("cannot empty the output");
  }
  return {};
}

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

WorkOrder WorkerRunner::OrderFor(const Attempt& attempt, const WorkerTask& task) const {
  const JobRequest& request = attempt.request;
  WorkOrder order{.spec = request.spec,
                  .confinement = {.owner = LookUpOwner(attempt.id.owner),
                                  .parent = getpid(),
                                  .memory_bytes = config_.memory_bytes,
                                  .background = request.background && !attempt.is_last &&
                                                !request.awaited.stop_requested()},
                  .symfs = config_.symfs,
                  .buildid_dirs = config_.buildid_dirs,
                  .debuginfod = config_.debuginfod,
                  .threads = config_.threads,
                  .is_for_cache = task.is_for_cache,
                  .bundle_name = request.files->bundle_name,
                  .bundle_is_required = request.files->bundle_is_required};
  if (task.view_fd < 0) order.parts = request.files->parts.size();
  if (task.chains != nullptr) order.stored = index::UnwindingRef::To(*task.chains);
  order.unwinds_again = task.unwinds_again;
  if (task.names != nullptr) order.names = *task.names;
  return order;
}

Result<WorkerOutput> WorkerRunner::Run(const Attempt& attempt, const WorkerTask& task) {
  WorkerProcess worker = TRY(TakeWorker());
  const WorkOrder order = OrderFor(attempt, task);
  TRY(EmptyOutput(task.output_fd));
  const std::chrono::seconds timeout(attempt.is_pipe ? 0 : config_.timeout_seconds);
  Answer answer = TRY(Supervise(worker, {.order = order,
                                         .request = attempt.request,
                                         .output_fd = task.output_fd,
                                         .view_fd = task.view_fd,
                                         .timeout = timeout}));
  const exports::Format& format = order.spec.Format();
  // A view that has its bundle is taken as it is.
  const bool unwound = format.is_view() && !attempt.request.files->bundle &&
                       (task.chains == nullptr || task.unwinds_again);
  if (unwound) ++unwinds_;
  if (format.is_view()) TRY(CheckSnapshot(attempt, answer.reply));
  if (format.is_tree()) TRY(ListPackedTree(task.output_fd));
  const uint64_t size = TRY(OutputSize(task.output_fd));
  if (!attempt.is_for_export) LogWarnings(attempt.request, answer.reply);
  return WorkerOutput{std::move(worker), std::move(answer), size, unwound};
}

}  // namespace unwindfs::job
