// Knows enough of `perf record`'s options to find where they end, and to add those that unwinding
// needs. perf itself checks them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <chrono>
#include "convert/base/result.h"

namespace unwindfs::record {

struct PerfOption {
  std::string name;  // The long one if it is known, without dashes.
  std::string value;
  std::vector<std::string> words;  // As perf is to get it.
};

// Removes one word of options, such as "-aF99", from the front, and the next if that is a value.
Result<std::vector<PerfOption>> TakePerfOptions(std::span<const std::string>& words);

struct RecordOptions {
  bool wall = false;
  bool raw = false;
  std::optional<std::chrono::seconds> every;  // The length of a window.
  std::optional<std::chrono::seconds> keep;
  std::optional<uint64_t> keep_bytes;
  std::vector<PerfOption> perf;

  // The last one of that name.
  const PerfOption* Find(std::string_view name) const;
  bool IsSystemWide() const;
  // Whether they say what to record. If not, it is the command.
  bool HasTarget() const;
  // The one that -G names. Fails if it names several.
  Result<std::optional<std::string>> Cgroup() const;
};

struct PerfSettings {
  std::string output;  // "-" for a pipe.
  std::optional<int> command_pid;
  uint64_t buffer_bytes = 0;  // For each CPU.
  bool may_sample_kernel = true;
  bool has_build_ids_in_mappings = true;  // Linux and perf have them from 5.12.
  bool has_cgroups = true;                // From 5.7, if the kernel was built with them.
  bool takes_pings = true;                // perf does from 5.12.
};

// What follows `perf record`. The user's options override ours, but for the output.
Result<std::vector<std::string>> PerfArguments(const RecordOptions& options,
                                               const PerfSettings& settings);

}  // namespace unwindfs::record
