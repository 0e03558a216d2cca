#include "fs/upkeep/janitor.h"

#include <algorithm>
#include <utility>

#include "convert/base/log.h"

namespace unwindfs::upkeep {

// An error is logged unless it is the same as last time.
Duration Janitor::EndRound(const Result<>& result, std::string& last_error) {
  const std::string error = result ? "" : result.error().message;
  if (std::exchange(last_error, error) != error && !result) {
    Log(LogLevel::kWarning, "cannot maintain the cache: {}", error);
  }
  return std::chrono::seconds(2);
}

// Jobs do not wait for the disk, yet their callchains cannot be made again once the binaries go.
Result<> Janitor::TryToSave() {
  TRY(cache_.Maintain());
  const uint64_t products = views_.products();
  if (products != durable_products_) TRY(cache_.Sync());
  durable_products_ = products;
  return {};
}

Result<> Janitor::TryToPrune() {
  const auto start = std::chrono::steady_clock::now();
  if (start < next_prune_ || !source_.Inspect("")) return {};
  const Duration cpu_before = ThreadCpuTime();
  const Result<index::PruneSummary> summary = cache_.Prune(
      {.root = source_.root(), .grace = std::max(config_.keep_missing, index::kRescanTime)});
  const Result<index::PruneSummary> archived =
      config_.show_archived
          ? cache_.Prune({.root = config_.archive_dir, .grace = index::kRescanTime})
          : index::PruneSummary();
  // However many recordings there are, this takes no more than a 300th of a CPU.
  next_prune_ = start + 300 * (ThreadCpuTime() - cpu_before);
  if (!summary) return Failure(summary.error());
  if (!archived) return Failure(archived.error());
  if (summary->deleted > 0) Log(LogLevel::kInfo, "forgot {} deleted recordings", summary->deleted);
  return {};
}

}  // namespace unwindfs::upkeep
