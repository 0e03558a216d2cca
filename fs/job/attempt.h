// One try at a request, on one state of its recording: the workers that it takes. Its errors do not
// name the recording.
#pragma once

#include "fs/job/job_request.h"
#include "fs/job/worker_runner.h"

namespace unwindfs::job {

struct Attempt {
  WorkerRunner& runner;
  const JobRequest& request;
  index::RecordingId id;
  bool is_pipe = false;
  bool is_last = false;

  // With the rights of the recording's owner. Its inputs are left for the caller to set.
  Task TaskFor(int output_fd) const;

  // `task` is from TaskFor. Fails with EAGAIN if the recording changed meanwhile. Logs what the
  // user should know of it. If only looking up its names fails, the profile is made without those.
  Result<Finished<Resolve>> MakeProfile(Resolve verb, Task task) const;
};

// `failure_is_new` becomes false if the cache remembered a failure already, or it came from writing
// the caller's copy. Neither is a reason to try again, or is held against the recording.
Result<Product> MakeThroughCache(index::Cache& cache, const Attempt& attempt, bool& failure_is_new);

inline Failure KeepsChanging() {
  return FailWith(EAGAIN, "it keeps changing while it is converted");
}

// Truncates and rewinds a file that is about to be written.
Result<> EmptyOutput(int fd);

}  // namespace unwindfs::job
