// Has a sandboxed worker carry out one verb. It knows nothing of the cache. Any thread may call it.
#pragma once

#include <unistd.h>

#include <mutex>
#include <optional>

#include "convert/base/proto.h"
#include "fs/config.h"
#include "fs/job/supervisor.h"

namespace unwindfs::job {

struct Task {
  Assignment assignment;
  uid_t owner = geteuid();  // Whose rights the worker has.
  bool background = false;
  bool may_take_for_ever = false;  // As a pipe may.
  bool wants_checksum = false;
  const pipeline::Unwinding* stored = nullptr;
};

template <typename Verb>
struct Finished {
  WorkerProcess worker;  // Kept, so that it exits while its work is being stored.
  Supervised raw;
  typename Verb::Reply reply;
};

class WorkerRunner {
 public:
  // The first task takes `first_worker`, if there is one.
  explicit WorkerRunner(JobConfig config, std::optional<WorkerProcess> first_worker = {})
      : config_(std::move(config)), spare_worker_(std::move(first_worker)) {}

  template <typename Verb>
  Result<Finished<Verb>> Run(Verb verb, const Task& task) {
    WorkerProcess worker = TRY(TakeWorker());
    Supervised raw = TRY(Supervise(worker, OrderFor(std::move(verb), task), task.assignment,
                                   task.may_take_for_ever ? 0 : config_.timeout_seconds));
    typename Verb::Reply reply = TRY(DecodeProto<typename Verb::Reply>(AsBytes(raw.reply.outcome)));
    return Finished<Verb>{std::move(worker), std::move(raw), std::move(reply)};
  }

 private:
  Result<WorkerProcess> TakeWorker();
  WorkOrder OrderFor(Verb verb, const Task& task) const;

  const JobConfig config_;
  std::mutex spare_mutex_;
  std::optional<WorkerProcess> spare_worker_;
};

// Gives the worker these as its inputs 0, 1 and so on. They must outlive the task.
InputOpener InputsOf(std::vector<const perf::RecordingFiles*> inputs);

// Another descriptor of the file, as an input.
perf::RecordingFiles AsInput(int fd);

}  // namespace unwindfs::job
