// What a Producer is asked for, and what it gives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>

#include "convert/perfdata/recording_files.h"
#include "convert/profile/outline.h"
#include "fs/job/artifact.h"
#include "fs/job/verbs.h"
#include "index/cache.h"
#include "index/recording_id.h"

namespace unwindfs::job {

// Calls `visit` on each archived profile that may be of the outline's recording, until it gives
// true.
using VisitArchived = std::function<Result<bool>(const perf::RecordingFiles&)>;
using ArchiveSearch = std::function<void(const profile::Outline&, const VisitArchived& visit)>;

struct JobRequest {
  const perf::RecordingFiles* files = nullptr;  // Errors start with its name.
  // Without it nothing is taken from the cache or put there, and the format must be the view.
  std::optional<index::RecordingPlace> place;
  ArtifactSpec spec;
  bool drops_unsampled_tasks = false;   // Only without a place, as is the next.
  std::optional<uint64_t> window_boot;  // Set for a window: see pipeline::ResolveOptions.
  bool retry_failed = false;            // Try even if the cache remembers a failure.
  bool refresh = false;   // Make a view even if it is cached, to find better chains and late names.
  bool is_quiet = false;  // Log nothing of missed binaries and lost samples.
  bool background = false;  // Nobody is waiting: the worker gets a low priority.
  std::stop_token stop;     // A stopped job fails with ECANCELED, which is not remembered.
  // Requested once somebody waits after all. A worker that then starves is started again.
  std::stop_token awaited;
  // Called on the calling thread, a few times a second. The total is 0 for a pipe.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
  // After that, how many addresses have been looked up. Both are 0 until they have been counted.
  std::function<void(uint64_t done, uint64_t total)> on_naming;
  // If set, an empty file that gets the artifact too, sooner than a copy made afterwards would.
  // When nothing is cached, the product is this very file.
  int copy_fd = -1;
  std::string copy_name = "the output";
  ArchiveSearch for_each_archived;  // If set, a view has all that the archive has.
  // The view of a profile that meets the options is then that profile, and no copy is cached.
  // Not with `copy_fd`.
  bool may_be_input = false;
};

// Of what the worker said, a product from the cache has only the counts of samples and
// `input_checksum`. That is set if the file is the input, which its owner can still change.
struct Product : ResolveReply {
  index::CachedFile file;
  // The state of the recording that the file shows. If the recording changed during the job, this
  // is not what it was when the job began.
  index::RecordingId id;
  bool from_cache = false;  // No worker ran.
  bool unwound = false;     // It has new callchains.
  bool has_gained = false;  // Or new names.
};

}  // namespace unwindfs::job
