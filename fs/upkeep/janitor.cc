#include "fs/upkeep/janitor.h"

#include "convert/base/log.h"

namespace unwindfs::upkeep {

Duration Janitor::Run() {
  // Pruning may free the room that the rest needs, so neither is skipped when the other fails.
  const Result<> pruned = Prune();
  const Result<> saved = Save();
  Report(pruned ? saved : pruned);
  return std::chrono::seconds(2);
}

void Janitor::Report(const Result<>& result) {
  const std::string error = result ? "" : result.error().message;
  if (std::exchange(last_error_, error) != error && !result) {
    Log(LogLevel::kWarning, "cannot maintain the cache: {}", error);
  }
}

// Jobs do not wait for the disk, yet their callchains cannot be made again once the binaries go.
Result<> Janitor::Save() {
  TRY(cache_.Maintain());
  const uint64_t products = views_.products();
  if (products != durable_products_) TRY(cache_.Sync());
  durable_products_ = products;
  return {};
}

Result<> Janitor::Prune() {
  const auto start = std::chrono::steady_clock::now();
  if (start < next_prune_ || !source_.Inspect("")) return {};
  const Duration cpu_before = ThreadCpuTime();
  const Result<index::PruneSummary> summary =
      cache_.Prune({.root = source_.root(), .grace = std::chrono::seconds(3)});
  // However many recordings there are, this takes no more than a 300th of a CPU.
  next_prune_ = start + 300 * (ThreadCpuTime() - cpu_before);
  if (!summary) return Failure(summary.error());
  if (summary->deleted > 0) Log(LogLevel::kInfo, "forgot {} deleted recordings", summary->deleted);
  return {};
}

}  // namespace unwindfs::upkeep
