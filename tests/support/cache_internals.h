// The private parts of a cache, for the tests of those parts.
#pragma once

#include "index/cache.h"
#include "index/cache_files.h"
#include "index/database.h"

namespace unwindfs::index {

struct CacheInternals {
  explicit CacheInternals(Cache& cache) : database(*cache.database_), files(*cache.files_) {}

  Database& database;
  CacheFiles& files;
};

}  // namespace unwindfs::index
