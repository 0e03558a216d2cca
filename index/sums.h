// The sums of stacks over hours and days that `top` keeps. They are files among the cached views,
// and count towards the same cap. They are derived: to lose them costs only time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "index/cache_files.h"

namespace unwindfs::index {

struct SumPlace {
  // These four have at most one sum.
  std::string directory;
  int64_t start_ns = 0;
  int64_t length_ns = 0;
  std::string event;
  uint64_t key = 0;  // Of the state of each of its profiles.
  std::string path;  // Of the first of them.
};

class Sums {
 public:
  struct NewSum {
    SumPlace place;
    StagedFile file;
  };

  Sums(Database& database, CacheFiles& files) : database_(database), files_(files) {}

  // Nothing unless it was made of those very profiles, and is sound. Counts as a use.
  Result<std::optional<CachedFile>> Open(const SumPlace& place);
  Result<> Publish(std::vector<NewSum> sums);
  // Drops those of a directory, or of all if it is empty, whose first profile has gone.
  Result<> DropOrphans(const std::string& directory,
                       const std::function<bool(const std::string& path)>& exists);
  // For the end of a question. It evicts nothing but sums, since a mount may share the cache and
  // have a larger cap.
  Result<> Tidy(bool has_published);

 private:
  Database& database_;
  CacheFiles& files_;
};

}  // namespace unwindfs::index
