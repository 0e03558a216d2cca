// Makes an artifact of a recording, through a cache, in a sandboxed worker process. Any number of
// threads may call one Producer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/job/job_request.h"
#include "fs/job/worker_process.h"
#include "index/cache.h"

namespace unwindfs::job {

class WorkerRunner;

class Producer {
 public:
  // Without a cache, or for a pipe, each call converts afresh and keeps nothing.
  // The first job takes `first_worker`, if there is one.
  Producer(JobConfig config, index::Cache* cache, std::optional<WorkerProcess> first_worker = {});
  ~Producer();

  // Blocks until the file is there. It is taken from the cache, or rebuilt from stored callchains,
  // or unwound; two calls, even in two processes, never unwind one recording at once. Failures are
  // remembered in the cache. Missing binaries are logged; errors are left to the caller.
  Result<Product> Produce(const JobRequest& request);
  // The same, but nothing is taken from the cache or put there.
  Result<Product> ProduceUncached(const JobRequest& request);
  // Exports a view that was made without a cache, under the same options. The recording is not
  // read.
  Result<Product> Export(const JobRequest& request, const Product& view);

  // How many jobs have run the unwinder over a whole recording.
  uint64_t unwinds() const;

 private:
  Result<Product> ProduceWithRetries(const JobRequest& request, index::Cache* cache);

  const std::unique_ptr<WorkerRunner> runner_;
  index::Cache* const cache_;
};

}  // namespace unwindfs::job
