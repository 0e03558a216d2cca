// One attempt at an artifact through a cache: takes it from there, or has it made under the
// recording's locks and publishes it. Its errors do not name the recording.
#pragma once

#include <optional>
#include <string>

#include "fs/job/job_request.h"
#include "fs/job/worker_runner.h"
#include "index/cache.h"
#include "index/recording_rows.h"

namespace unwindfs::job {

class CachedJob {
 public:
  CachedJob(index::Cache& cache, WorkerRunner& runner, const Attempt& attempt)
      : cache_(cache),
        runner_(runner),
        attempt_(attempt),
        request_(attempt.request),
        key_(ArtifactKey(request_.spec)) {}

  Result<Product> Run();
  // After a failure: false if the cache remembered it already, or it came from writing the caller's
  // copy. Neither is a reason to try again, or is held against the recording.
  bool failure_is_new() const { return failure_is_new_; }

 private:
  Result<std::optional<Product>> TakeFromCache();
  Result<Product> MakeView(bool even_if_cached);
  Result<Product> MakeExport();
  Result<Product> MakeAndPublish(WorkerTask task, const index::StoredRecording* stored);
  Result<UniqueFd> Lock(index::RecordingLock lock);
  Result<> CopyOut(int fd, uint64_t size);

  index::Cache& cache_;
  WorkerRunner& runner_;
  const Attempt& attempt_;
  const JobRequest& request_;
  const std::string key_;
  index::Likeness likeness_;
  bool failure_is_new_ = true;
};

}  // namespace unwindfs::job
