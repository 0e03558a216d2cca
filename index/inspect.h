// What Cache::List and Cache::Verify give to the `cache` commands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convert/pipeline/unwinding.h"
#include "index/cache.h"

namespace unwindfs::index {

struct CacheEntry {
  RecordingId id;
  std::string path;  // Where it was last seen.
  uint64_t samples = 0;
  uint64_t missed_binaries = 0;
  uint64_t files = 0;  // That are cached now.
  uint64_t file_bytes = 0;
  bool names_resolved = false;
  bool is_missing = false;   // A mount has found it gone, and keeps it for `keep-missing`.
  bool is_in_place = false;  // It is a profile that needs no cached view.
  // Set in an entry that stands for a remembered failure, which has no other facts and no owner.
  std::optional<std::string> error;
};

struct VerifySummary {
  uint64_t recordings = 0;
  uint64_t files = 0;
  uint64_t problems = 0;
};

}  // namespace unwindfs::index
