// Gets the bytes of what recordings are shown as: at once from the cache, or later from a job.
// Any thread may call it. Its errors obey the mount's policy, so they may be shown to a reader.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "convert/export/packed_tree.h"
#include "fs/config.h"
#include "fs/job/producer.h"
#include "fs/tree/catalog.h"
#include "fs/tree/inputs.h"
#include "fs/tree/layout.h"
#include "fs/tree/profile_in_place.h"
#include "fs/tree/scheduler.h"
#include "fs/tree/source.h"
#include "index/cache.h"
#include "index/failures.h"

namespace unwindfs::tree {

// A finished artifact. Its bytes never change, and it is not evicted while this lives.
struct Content {
  index::CachedFile file;
  index::RecordingId id;                           // The state of the recording that it shows.
  uint64_t stamp = 0;                              // Differs when the artifact has been made again.
  std::vector<exports::TreeEntry> entries;         // Of a tree.
  std::shared_ptr<const ProfileInPlace> in_place;  // If set, `file` has no descriptor.
};

struct ViewRequest {
  std::string path;       // In SOURCE.
  index::RecordingId id;  // The result shows this state or a later one, and has the same owner.
  const ViewFile* file = nullptr;

  std::string Label() const;  // Its path in the mount.
};

class Views {
 public:
  // All three must outlive it.
  Views(const Config& config, const Source& source, index::Cache& cache);

  // Starts nothing.
  index::ArtifactState Peek(const ViewRequest& request);
  // The sizes that Peek would give for their main views.
  std::vector<std::optional<uint64_t>> PeekSizes(std::span<const index::RecordingId> ids);

  // Calls `done` exactly once, perhaps before it returns. A recording's report.json says why it
  // could not be converted, where anything else is an error.
  void Obtain(const ViewRequest& request, Urgency urgency, Scheduler::Done done);

  // Queues other work on a recording as a job, which `request` names.
  void RunInBackground(const ViewRequest& request, Scheduler::Work work, Scheduler::Done done);
  // What Obtain's job does, for work that has a job's thread already.
  Outcome Make(const ViewRequest& request, const JobContext& context);

  // The listener hears of each job of a reader's that has succeeded, on its thread and before the
  // reader does. Set it before the first call to Obtain.
  using Listener = std::function<void(const ViewRequest&, const JobContext&)>;
  void OnConverted(Listener listener) { on_converted_ = std::move(listener); }
  void Stop() { scheduler_.Stop(); }

  const Inputs& inputs() const { return inputs_; }
  index::Cache& cache() const { return cache_; }
  Catalog& catalog() { return catalog_; }  // Only with an archive.
  job::Producer& producer() { return producer_; }
  const Scheduler& scheduler() const { return scheduler_; }
  uint64_t products() const { return products_; }  // How many jobs have succeeded.
  uint64_t unwinds() const { return producer_.unwinds(); }

  // A failure is logged and kept for `status`, unless it is the same as last time. It stays until
  // NoteSuccess, whatever else is made of the recording.
  void NoteFailure(const ViewRequest& request, const Error& error);
  void NoteSuccess(const ViewRequest& request);
  std::optional<std::string> FailureOf(const ViewRequest& request) const;
  std::vector<index::ShownFailure> RecentFailures() const { return cache_.failures().Shown(); }

  // Drops the recording's cached files if its archived profile has changed and `may_have_more`.
  void FollowArchive(const ViewRequest& request, bool may_have_more);

 private:
  std::string KeyOf(const ViewRequest& request) const;
  Outcome Produce(const ViewRequest& request, const JobContext& context);
  Outcome InPlace(OpenInput input, const index::RecordingId& id, uint64_t checksum);
  void ShowFailure(const std::string& key, const ViewRequest& request, const Error& error);
  Error ForReaders(const ViewRequest& request, Error error) const;

  const Config& config_;
  const Inputs inputs_;
  StallGuard in_place_guard_{""};
  index::Cache& cache_;
  job::Producer producer_;
  Catalog catalog_{config_, producer_.runner()};
  std::atomic<uint64_t> products_ = 0;
  std::atomic<uint64_t> warmings_ = 0;
  Listener on_converted_;
  Scheduler scheduler_;  // Last, so that its threads end first.
};

}  // namespace unwindfs::tree
