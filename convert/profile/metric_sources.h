// Finds what a view offers for the metrics off-cpu and wall: which events play which part, and at
// which times records may be missing.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::profile {

inline constexpr std::string_view kOffCpuMetric = "off-cpu";
inline constexpr std::string_view kWallMetric = "wall";

// The times between the last record that a full ring buffer took and the LOST record that says so.
class LossWindows {
 public:
  struct Window {
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
  };

  LossWindows() = default;
  explicit LossWindows(std::vector<Window> windows);

  // The first time after `from_ns` at which a record may be missing, or `to_ns` if that is sooner.
  uint64_t WholeUntil(uint64_t from_ns, uint64_t to_ns) const;

 private:
  std::vector<Window> windows_;  // Sorted and disjoint.
};

enum class MetricRole : uint8_t {
  kNone,
  kRunningStack,  // Where a thread is while it runs.
  kSwitchStack,   // Where it is as it leaves its CPU.
  kBlockedTime,   // Where it was blocked, and for how long.
};

struct MetricSources {
  std::vector<MetricRole> roles;  // By event.
  bool has_off_cpu = false;
  bool has_wall = false;
  bool uses_switch_records = false;  // If not, the metrics come from offcpu-time.
  // Why a metric is missing. It follows "the recording".
  std::string_view lack = "lacks the data";
  LossWindows losses;
  // With switch records: the times of the first and the last record of any kind.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  bool is_cpu_wide = false;
  // With -G, perf has the switch records of every thread, and samples only those of the cgroup.
  std::optional<absl::flat_hash_set<uint32_t>> only_tids;
};

// Reads the view's records only if it has an event for context switches.
Result<MetricSources> FindMetricSources(int view_fd, const perf::Metadata& metadata);

}  // namespace unwindfs::profile
