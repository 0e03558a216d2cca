// Makes an artifact of a recording, through a cache, in a sandboxed worker process. Any number of
// threads may call one Producer.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "fs/job/artifact.h"
#include "fs/job/worker_process.h"
#include "index/cache.h"
#include "index/recording_id.h"

namespace unwindfs::job {

struct JobRequest {
  const perf::RecordingFiles* files = nullptr;  // Errors start with its name.
  index::RecordingPlace place;
  ArtifactSpec spec;
  bool retry_failed = false;  // Try even if the cache remembers a failure.
  bool background = false;    // Nobody is waiting: the worker gets a low priority.
  std::stop_token stop;       // A stopped job fails with ECANCELED, which is not remembered.
  // Called on the calling thread, a few times a second. The total is 0 for a pipe.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
  // If set, an empty file that gets the artifact too, sooner than a copy made afterwards would.
  // When nothing is cached, the product is this very file.
  int copy_fd = -1;
};

struct Product {
  index::CachedFile file;
  // The state of the recording that the file shows. If the recording changed during the job, this
  // is not what it was when the job began.
  index::RecordingId id;
  uint64_t samples = 0;
  bool from_cache = false;  // No worker ran.
  bool unwound = false;     // The unwinder ran.
};

class Producer {
 public:
  // Without a cache, or for a pipe, each call converts afresh and keeps nothing.
  // The first job takes `first_worker`, if there is one.
  Producer(JobConfig config, index::Cache* cache, std::optional<WorkerProcess> first_worker = {})
      : config_(std::move(config)), cache_(cache), spare_worker_(std::move(first_worker)) {}

  // Blocks until the file is there. It is taken from the cache, or rebuilt from stored callchains,
  // or unwound; two calls, even in two processes, never unwind one recording at once. Failures are
  // remembered in the cache. Missing binaries are logged; errors are left to the caller.
  Result<Product> Produce(const JobRequest& request);

  // How many jobs have run the unwinder over a whole recording.
  uint64_t unwinds() const { return unwinds_; }

 private:
  class Job;

  Result<WorkerProcess> TakeWorker();

  const JobConfig config_;
  index::Cache* const cache_;
  std::mutex spare_mutex_;
  std::optional<WorkerProcess> spare_worker_;
  std::atomic<uint64_t> unwinds_ = 0;
};

}  // namespace unwindfs::job
