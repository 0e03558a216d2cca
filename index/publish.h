// What a job gives to Cache::Publish.
#pragma once

#include <cstdint>
#include <string>

#include "index/cache.h"
#include "index/cache_files.h"
#include "index/recording_rows.h"

namespace unwindfs::index {

struct Publication {
  RecordingId id;
  RecordingPlace place;
  std::string key;
  uint64_t samples = 0;
  uint64_t lost_samples = 0;
  uint64_t file_checksum = 0;  // A wrong one costs only a rebuild, so a worker may supply it.
  // What the file was made from: new callchains, or else stored ones that the digest confirmed.
  // With both, the new ones replace the recording's current ones, and its names stay.
  const UnwindingRef* unwound = nullptr;
  const StoredRecording* stored = nullptr;
  const symbols::StoredNames* new_names = nullptr;
  bool resolves_all_names = false;
  bool has_names = false;  // The file shows names, so it is out of date once there are more.
  Likeness likeness;       // For a view.
  // If set, the names whose keys start with "notes " but not with this are dropped.
  std::string notes_prefix;
};

}  // namespace unwindfs::index
