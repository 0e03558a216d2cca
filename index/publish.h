// What a job reads from a cache and writes to it. Any thread may call these.
#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>

#include "index/cache.h"
#include "index/cache_files.h"
#include "index/recording_rows.h"

namespace unwindfs::index {

enum class RecordingLock { kUnwinding, kNames };

// Waits until no other job, in any process, holds that lock on the recording. It is held until the
// descriptor is closed. Fails with ECANCELED when stopped.
Result<UniqueFd> LockRecording(Cache& cache, const RecordingId& id, RecordingLock lock,
                               const std::stop_token& stop);

// Whether callchains are stored for exactly this state of the recording.
Result<bool> IsUnwound(Cache& cache, const RecordingId& id);
// The stored callchains that may be this recording's, likeliest first. They are all its owner's.
Result<std::vector<StoredRecording>> LoadCandidates(Cache& cache, const RecordingId& id,
                                                    const std::string& path);

struct Publication {
  RecordingId id;
  RecordingPlace place;
  std::string key;
  uint64_t samples = 0;
  uint64_t file_checksum = 0;  // A wrong one costs only a rebuild, so a worker may supply it.
  // What the file was made from: new callchains, or else stored ones that the digest confirmed.
  const UnwindingRef* unwound = nullptr;
  const StoredRecording* stored = nullptr;
  const symbols::StoredNames* new_names = nullptr;
  bool resolves_all_names = false;
};

// Stores all of it in one transaction, and then evicts. If the stored callchains were forgotten
// meanwhile, nothing is stored and the file is not kept.
Result<> Publish(Cache& cache, const Publication& publication, StagedFile& file);

// Until the recording changes. Stored callchains are left alone, since it may change back.
Result<> RememberBadInput(Cache& cache, const RecordingId& id, const std::string& path,
                          const std::string& key, const std::string& message);

}  // namespace unwindfs::index
