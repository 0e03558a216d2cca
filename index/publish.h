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
  bool is_input = false;       // The view is the recording itself, so the staged file is not kept.

  // What a view was made from: new callchains, or else stored ones that the digest confirmed. With
  // both, the new ones replace the recording's current ones, and its names stay. An export has
  // neither, and none of what follows.
  const UnwindingRef* unwound = nullptr;
  const StoredRecording* stored = nullptr;
  bool is_renewed = false;  // Today's unwinder has found no better ones than those stored.
  const symbols::StoredNames* new_names = nullptr;
  bool names_resolved = false;  // Every frame has been looked up.
  bool lacks_jit_names = false;
  uint64_t date_ns = 0;
  Likeness likeness;

  bool is_view() const { return unwound != nullptr || stored != nullptr; }
};

}  // namespace unwindfs::index
