// Keeps the cache within its cap and durable, and makes it forget deleted recordings. One thread
// at a time may call it.
#pragma once

#include <chrono>
#include <string>

#include "fs/tree/source.h"
#include "fs/upkeep/periodic.h"
#include "index/cache.h"

namespace unwindfs {

class Janitor {
 public:
  Janitor(const Source& source, Cache& cache) : source_(source), cache_(cache) {}

  Duration Run();  // Returns when it should run again.

 private:
  Result<> Prune();

  const Source& source_;
  Cache& cache_;
  std::chrono::steady_clock::time_point next_prune_;
  std::string last_error_;
};

}  // namespace unwindfs
