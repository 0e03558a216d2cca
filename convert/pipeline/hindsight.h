// What the readings of a recording found out too late to act on, and whether to read it again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "convert/base/result.h"
#include "convert/perfdata/recording.h"
#include "convert/pipeline/tracker.h"

namespace unwindfs::pipeline {

class Hindsight {
 public:
  std::optional<uint64_t> disorder_ns() const { return disorder_ns_; }
  LateChains& late_chains() { return late_chains_; }

  // Ends a reading. True if another would be better.
  Result<bool> WantsAnotherReading(const perf::ReadSummary& summary) {
    // The second puts the records in order, and the third joins the chains that are late in that
    // order. Only a file that is crafted, or still growing, has more to teach.
    constexpr int kMostReadings = 3;
    const bool has_late_records = summary.late_records > 0;
    if (has_late_records && disorder_ns_ == summary.disorder_ns) {
      return Fail(
          "its records are out of order by more than the limit of 8388608 records, or 2 GiB of "
          "those that are compressed");
    }
    if (has_late_records) disorder_ns_ = summary.disorder_ns;
    const size_t known_chains = std::exchange(known_chains_, late_chains_.size());
    return ++readings_ < kMostReadings && (has_late_records || late_chains_.size() > known_chains);
  }

 private:
  std::optional<uint64_t> disorder_ns_;
  LateChains late_chains_;
  size_t known_chains_ = 0;
  int readings_ = 0;
};

}  // namespace unwindfs::pipeline
