// Has a worker make one artifact from one state of a recording. It knows nothing of the cache. Any
// thread may call it.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>

#include "fs/config.h"
#include "fs/job/job_request.h"
#include "fs/job/supervisor.h"
#include "fs/job/worker_process.h"
#include "index/recording_rows.h"

namespace unwindfs::job {

// One try at a request, on one state of its recording.
struct Attempt {
  const JobRequest& request;
  index::RecordingId id;
  bool is_pipe = false;
  bool is_last = false;
};

struct WorkerTask {
  int output_fd = -1;
  int scratch_fd = -1;                             // For the view, when that is not the artifact.
  const index::StoredRecording* stored = nullptr;  // Null: the worker unwinds.
  bool is_for_cache = false;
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
