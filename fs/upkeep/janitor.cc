#include "fs/upkeep/janitor.h"

#include "convert/base/log.h"

namespace unwindfs {

Duration Janitor::Run() {
  // Pruning may free the room that the rest needs, so neither is skipped when the other fails.
  const Result<> pruned = Prune();
  const Result<> maintained = cache_.Maintain();
  const std::string error = !pruned       ? pruned.error().message
                            : !maintained ? maintained.error().message
                                          : "";
  if (!error.empty() && error != last_error_) {
    Log(LogLevel::kWarning, "cannot maintain the cache: {}", error);
  }
  last_error_ = error;
  return std::chrono::seconds(2);
}

Result<> Janitor::Prune() {
  const auto start = std::chrono::steady_clock::now();
  if (start < next_prune_ || !source_.Inspect("")) return {};
  const Duration cpu_before = ThreadCpuTime();
  const Result<PruneSummary> summary =
      cache_.Prune({.root = source_.root(), .grace = std::chrono::seconds(3)});
  // However many recordings there are, this takes no more than a 300th of a CPU.
  next_prune_ = start + 300 * (ThreadCpuTime() - cpu_before);
  if (!summary) return Failure(summary.error());
  if (summary->deleted > 0) Log(LogLevel::kInfo, "forgot {} deleted recordings", summary->deleted);
  return {};
}

}  // namespace unwindfs
