// Keeps the cache within its cap and durable, and makes it forget deleted recordings. One thread
// at a time may call it.
#pragma once

#include <chrono>
#include <string>

#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/periodic.h"
#include "index/cache.h"

namespace unwindfs::upkeep {

class Janitor {
 public:
  Janitor(const tree::Source& source, const tree::Views& views, index::Cache& cache)
      : source_(source), views_(views), cache_(cache) {}

  Duration Run();  // Returns when it should run again.
  ~Janitor() { Report(Save()); }

 private:
  Result<> Prune();
  Result<> Save();
  void Report(const Result<>& result);

  const tree::Source& source_;
  const tree::Views& views_;
  index::Cache& cache_;
  uint64_t durable_products_ = 0;
  std::chrono::steady_clock::time_point next_prune_;
  std::string last_error_;
};

}  // namespace unwindfs::upkeep
