// What a Producer is asked for, and what it gives.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

#include "convert/perfdata/recording_files.h"
#include "convert/symbols/stored_names.h"
#include "fs/job/artifact.h"
#include "index/cache.h"
#include "index/recording_id.h"

namespace unwindfs::job {

struct JobRequest {
  const perf::RecordingFiles* files = nullptr;  // Errors start with its name.
  index::RecordingPlace place;
  ArtifactSpec spec;
  bool retry_failed = false;  // Try even if the cache remembers a failure.
  bool refresh = false;       // Make an export even if it is cached, to find late names.
  bool background = false;    // Nobody is waiting: the worker gets a low priority.
  std::stop_token stop;       // A stopped job fails with ECANCELED, which is not remembered.
  // Requested once somebody waits after all. A worker that then starves is started again.
  std::stop_token awaited;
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
  uint64_t lost_samples = 0;
  bool from_cache = false;         // No worker ran.
  bool unwound = false;            // The unwinder ran.
  symbols::StoredNames new_names;  // What its worker found. For a view, these are its notes.
  index::CachedFile view;          // What an export was made from, when nothing is cached.
};

}  // namespace unwindfs::job
