// Has a worker make one artifact from one state of a recording. It knows nothing of the cache. Any
// thread may call it.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>

#include "convert/pipeline/unwinding.h"
#include "convert/symbols/stored_names.h"
#include "fs/config.h"
#include "fs/job/job_request.h"
#include "fs/job/supervisor.h"
#include "fs/job/worker_process.h"

namespace unwindfs::job {

// One try at a request, on one state of its recording.
struct Attempt {
  const JobRequest& request;
  index::RecordingId id;
  bool is_pipe = false;
  bool is_last = false;
  bool is_for_export = false;  // It makes the view of an export, which will log the warnings.

  // The same try, at the view of its export. `view_request` must outlive the result.
  Attempt AtView(const JobRequest& view_request) const {
    return {view_request, id, is_pipe, is_last, true};
  }
};

// The request for the view that `request`, an export, is made from.
JobRequest RequestForView(const JobRequest& request);

struct WorkerTask {
  int output_fd = -1;
  int view_fd = -1;                             // For an export.
  const pipeline::Unwinding* chains = nullptr;  // For a view. Null: the worker unwinds.
  const symbols::StoredNames* names = nullptr;  // For an export. They include its view's notes.
  bool is_for_cache = false;
  bool unwinds_again = false;  // In place of `chains`. Fails with kStale if those are better.
};

struct WorkerOutput {
  WorkerProcess worker;  // Kept, so that it exits while its work is being stored.
  Answer answer;
  uint64_t size = 0;
  bool unwound = false;
};

class WorkerRunner {
 public:
  // The first task takes `first_worker`, if there is one.
  WorkerRunner(JobConfig config, std::optional<WorkerProcess> first_worker)
      : config_(std::move(config)), spare_worker_(std::move(first_worker)) {}

  // Fails with EAGAIN if the recording changed meanwhile. Logs what the user should know of it.
  Result<WorkerOutput> Run(const Attempt& attempt, const WorkerTask& task);
  uint64_t unwinds() const { return unwinds_; }

 private:
  Result<WorkerProcess> TakeWorker();
  WorkOrder OrderFor(const Attempt& attempt, const WorkerTask& task) const;

  const JobConfig config_;
  std::mutex spare_mutex_;
  std::optional<WorkerProcess> spare_worker_;
  std::atomic<uint64_t> unwinds_ = 0;
};

// Truncates and rewinds a file that is about to be written.
Result<> EmptyOutput(int fd);

}  // namespace unwindfs::job
