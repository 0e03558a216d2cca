// Counts what the kernel could not deliver to perf. Three kinds of record tell of it:
//
//   LOST                    so many records of any kind did not fit in a ring buffer
//   LOST_SAMPLES, no time   the same losses, by event, as perf 6.1 and later read them when they
//   stop LOST_SAMPLES, timed     samples that the hardware dropped, which never reached a buffer
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "convert/perfdata/attr.h"
#include "convert/perfdata/record.h"

namespace unwindfs::perf {

class LossCounter {
 public:
  // Any record, with the attr of its event.
  void Add(const Record& record, const Attr& attr);

  // Without perf's totals by event, every lost record is taken for a sample, as nearly all are.
  uint64_t samples() const { return sampling_totals_.value_or(overflowed_) + dropped_; }
  // The samples among them too.
  uint64_t records() const { return std::max(overflowed_, all_totals_) + dropped_; }

 private:
  uint64_t overflowed_ = 0;
  uint64_t dropped_ = 0;
  uint64_t all_totals_ = 0;
  std::optional<uint64_t> sampling_totals_;  // Without the dummy event, which has no samples.
};

}  // namespace unwindfs::perf
