// Makes an artifact of a recording, through a cache, in a sandboxed worker process. Any number of
// threads may call one Producer.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/job/job_request.h"
#include "fs/job/worker_process.h"
#include "fs/job/worker_runner.h"
#include "index/cache.h"

namespace unwindfs::job {

class Producer {
 public:
  // Without a cache, or for a pipe, each call converts afresh and keeps nothing.
  // The first job takes `first_worker`, if there is one.
  Producer(JobConfig config, index::Cache* cache, std::optional<WorkerProcess> first_worker = {})
      : runner_(std::move(config), std::move(first_worker)), cache_(cache) {}

  // Blocks until the file is there. It is taken from the cache, or rebuilt from stored callchains,
  // or unwound; two calls, even in two processes, never unwind one recording at once. Failures are
  // remembered in the cache. Missing binaries are logged; errors are left to the caller.
  Result<Product> Produce(const JobRequest& request);

  // How many jobs have given a recording new callchains.
  uint64_t unwinds() const { return unwinds_; }
  WorkerRunner& runner() { return runner_; }

 private:
  Result<Product> ProduceWithRetries(const JobRequest& request);

  WorkerRunner runner_;
  index::Cache* const cache_;
  std::atomic<uint64_t> unwinds_ = 0;
};

// A worker does not know what its output is called. Any other error is left as it is.
Error NameFullDisk(Error error, std::string_view output);

}  // namespace unwindfs::job
