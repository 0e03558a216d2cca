// `unwindfs cache list|verify|prune|forget`.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "convert/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/terminal.h"
#include "fs/job/worker_runner.h"
#include "index/cache.h"

namespace unwindfs::cli {
namespace {

std::string CacheListJson(const std::vector<index::CacheEntry>& entries,
                          const index::CacheUsage& usage) {
  nlohmann::ordered_json json = {{"recordings", nlohmann::ordered_json::array()},
                                 {"failures", nlohmann::ordered_json::array()},
                                 {"cached_files", usage.files},
                                 {"cached_bytes", usage.file_bytes},
                                 {"index_bytes", usage.index_bytes}};
  for (const index::CacheEntry& entry : entries) {
    if (entry.error) {
      json["failures"].push_back({{"path", entry.path}, {"error", *entry.error}});
      continue;
    }
    json["recordings"].push_back({{"path", entry.path},
                                  {"owner", entry.id.owner},
                                  {"recording_bytes", entry.id.size},
                                  {"samples", entry.samples},
                                  {"missed_binaries", entry.missed_binaries},
                                  {"names_resolved", entry.names_resolved},
                                  {"missing", entry.is_missing},
                                  {"cached_files", entry.files},
                                  {"cached_bytes", entry.file_bytes}});
  }
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

std::string CacheListTable(const std::vector<index::CacheEntry>& entries,
                           const index::CacheUsage& usage) {
  std::string text;
  const auto add_row = [&text](const auto&... cells) {
    text += fmt::format("{:>10} {:>10} {:>10} {:>6} {:>5}  {}\n", cells...);
  };
  if (!entries.empty()) add_row("SAMPLES", "RECORDING", "CACHED", "MISSED", "NAMES", "PATH");
  for (const index::CacheEntry& entry : entries) {
    const std::string size = FormatSize(entry.id.size);
    if (entry.error) {
      add_row("failed", size, "-", "-", "-", PrintableLine(entry.path + ": " + *entry.error));
    } else {
      add_row(entry.samples, size,
              entry.files > 0     ? FormatSize(entry.file_bytes)
              : entry.is_in_place ? "in place"
                                  : "evicted",
              entry.missed_binaries, entry.names_resolved ? "yes" : "no",
              PrintableLine(entry.path) + (entry.is_missing ? " (missing)" : ""));
    }
  }
  return text + fmt::format("{}, {} in cached files, {} in the index\n",
                            Counted(usage.recordings, "recording"), FormatSize(usage.file_bytes),
                            FormatSize(usage.index_bytes));
}

Result<ExitStatus> ListCommand(const Invocation& invocation, index::Cache& cache) {
  const std::vector<index::CacheEntry> entries = TRY(cache.List());
  const index::CacheUsage usage = TRY(cache.Usage());
  TRY(Print(invocation.json ? CacheListJson(entries, usage) : CacheListTable(entries, usage)));
  return ExitStatus::kSuccess;
}

Result<ExitStatus> VerifyCommand(index::Cache& cache) {
  const index::VerifySummary summary = TRY(cache.Verify());
  TRY(Print(fmt::format("checked {} and {}: {}\n", Counted(summary.recordings, "recording"),
                        Counted(summary.files, "file"),
                        summary.problems == 0 ? "ok" : Counted(summary.problems, "problem"))));
  return summary.problems == 0 ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

Result<ExitStatus> PruneCommand(const Invocation& invocation, index::Cache& cache) {
  const uint64_t bytes_before = TRY(cache.Usage()).file_bytes;
  const index::PruneSummary summary = TRY(cache.Prune({.drop_unreachable = invocation.force}));
  TRY(cache.Maintain());
  TRY(cache.Sync());
  const uint64_t bytes_after = std::min(bytes_before, TRY(cache.Usage()).file_bytes);
  TRY(Print(fmt::format("dropped {}, and freed {} of cached files\n",
                        Counted(summary.deleted, "recording"),
                        FormatSize(bytes_before - bytes_after))));
  if (summary.unreachable > 0) {
    TRY(Print(fmt::format("kept {} whose directory is unreachable; --force drops those too\n",
                          Counted(summary.unreachable, "recording"))));
  }
  return ExitStatus::kSuccess;
}

// Those last seen at or under `operand`, and those of the file that is there now.
std::vector<index::CacheEntry> EntriesFor(const std::string& operand,
                                          std::vector<index::CacheEntry> entries) {
  std::error_code error;
  std::string path =
      std::filesystem::weakly_canonical(std::filesystem::absolute(operand, error), error);
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();  // Left on a directory that is gone.
  // The size too, since the file may have been given the inode of another.
  const index::RecordingId there = index::RecordingId::At(path).value_or(index::RecordingId());
  std::erase_if(entries, [&](const index::CacheEntry& entry) {
    return (path.empty() || !IsWithin(entry.path, path)) &&
           (entry.id.device != there.device || entry.id.inode != there.inode ||
            entry.id.size != there.size);
  });
  return entries;
}

Result<> CheckBinariesRemain(index::Cache& cache, const index::CacheEntry& entry,
                             const JobConfig& config) {
  const pipeline::Unwinding stored{.binaries = TRY(cache.StoredBinaries(entry.id))};
  const job::Task task{
      .assignment = {.name = entry.path}, .owner = entry.id.owner, .stored = &stored};
  const std::vector<std::string> gone =
      TRY(job::WorkerRunner(config).Run(job::SeekBinaries{}, task)).reply.paths;
  if (gone.empty()) return {};
  return Fail(
      "{}: its callchains were unwound with {}{}, now gone, so unwinding again would lose frames: "
      "say where to look with --symfs or --buildid-dir, or use --force",
      entry.path, gone[0], gone.size() > 1 ? fmt::format(" and {} more", gone.size() - 1) : "");
}

Result<ExitStatus> ForgetCommand(const Invocation& invocation, index::Cache& cache) {
  ExitStatus status = ExitStatus::kSuccess;
  const auto report = [&status](const std::string& message) {
    Log(LogLevel::kError, "{}", message);
    status = ExitStatus::kFailure;
  };
  const std::vector<index::CacheEntry> all = TRY(cache.List());
  for (const std::string& operand : invocation.operands) {
    const std::vector<index::CacheEntry> entries = EntriesFor(operand, all);
    if (entries.empty()) report(operand + ": not in the index; `cache list` shows what is");
    for (const index::CacheEntry& entry : entries) {
      const Result<> safe =
          invocation.force ? Result<>() : CheckBinariesRemain(cache, entry, invocation.config.job);
      if (!safe) {
        report(safe.error().message);
        continue;
      }
      TRY(cache.Forget(entry.id));
      TRY(Print(fmt::format("forgot {}\n", PrintableLine(entry.path))));
    }
  }
  TRY(cache.Sync());
  return status;
}

}  // namespace

Result<ExitStatus> RunCacheCommand(const Invocation& invocation) {
  const Config& config = invocation.config;
  if (access(config.cache_dir.c_str(), F_OK) != 0 && errno == ENOENT) {
    return Fail("there is no cache at {}: name one with --cache=DIR", config.cache_dir);
  }
  const std::unique_ptr<index::Cache> cache =
      TRY(index::Cache::Open(config.cache_dir, config.cache_bytes));
  switch (invocation.command) {
    case Command::kCacheVerify:
      return VerifyCommand(*cache);
    case Command::kCachePrune:
      return PruneCommand(invocation, *cache);
    case Command::kCacheForget:
      return ForgetCommand(invocation, *cache);
    default:
      return ListCommand(invocation, *cache);
  }
}

}  // namespace unwindfs::cli
