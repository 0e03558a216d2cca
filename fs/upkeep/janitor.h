// Keeps the cache within its cap and durable, and makes it forget deleted recordings. Save and
// Prune may run on a thread each, so that a directory that hangs does not keep callchains off the
// disk.
#pragma once

#include <chrono>
#include <string>

#include "fs/config.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/periodic.h"
#include "index/cache.h"

namespace unwindfs::upkeep {

class Janitor {
 public:
  Janitor(const Config& config, const tree::Views& views) : config_(config), views_(views) {}
  ~Janitor() { Save(); }

  // These return when they should run again.
  Duration Save() { return EndRound(TryToSave(), save_error_); }
  Duration Prune() { return EndRound(TryToPrune(), prune_error_); }

 private:
  static Duration EndRound(const Result<>& result, std::string& last_error);
  Result<> TryToSave();
  Result<> TryToPrune();

  const Config& config_;
  const tree::Views& views_;
  const tree::Source& source_ = views_.inputs().source();
  index::Cache& cache_ = views_.cache();
  uint64_t durable_products_ = 0;
  std::chrono::steady_clock::time_point next_prune_;
  std::string save_error_;
  std::string prune_error_;
};

}  // namespace unwindfs::upkeep
