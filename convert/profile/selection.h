// Which of a profile's samples a question is about.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/fields.h"
#include "convert/base/pattern.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct TimeBound {
  int64_t ns = 0;            // The time of day, since 1970.
  bool is_relative = false;  // Or else, how long after each profile's first sample.
};
UNWINDFS_FIELDS(TimeBound, ns, is_relative)

// A sample must meet every part that is set.
struct Selection {
  std::optional<TimeBound> from;
  std::optional<TimeBound> to;  // A sample at this very time is left out.
  std::string comm;             // A Pattern, as is `focus`.
  std::vector<uint32_t> pids;
  std::vector<uint32_t> tids;
  std::string focus;

  bool keeps_every_stack() const {
    return comm.empty() && pids.empty() && tids.empty() && focus.empty();
  }
  bool keeps_all() const { return !from && !to && keeps_every_stack(); }
};
UNWINDFS_FIELDS(Selection, from, to, comm, pids, tids, focus)

// When a recording or a view was made, from its header and its file's mtime alone.
class SampleTimes {
 public:
  SampleTimes(const perf::Metadata& metadata, int64_t modified_ns);

  // Times of day. A recording's header may not say when it began, and then it may have been long
  // ago.
  std::optional<int64_t> first_ns() const { return first_ns_; }
  int64_t last_ns() const { return last_ns_; }
  bool MayOverlap(const Selection& selection) const;

  // These two are for a view, whose header has the times of its first and last samples.
  TimeRange RangeOf(const Selection& selection) const;
  int64_t TimeOfDay(uint64_t sample_ns) const {
    return static_cast<int64_t>(sample_ns + offset_ns_);
  }

 private:
  uint64_t first_sample_ns_ = 0;
  uint64_t offset_ns_ = 0;  // From the samples' clock to the time of day, modulo 2^64.
  std::optional<int64_t> first_ns_;
  int64_t last_ns_ = 0;
};

// The parts of a selection that go by task and function, for one profile that has its names.
class StackFilter {
 public:
  static Result<StackFilter> Create(const Selection& selection, const Profile& profile);

  Result<bool> KeepsTask(uint32_t pid, uint32_t tid, std::string_view comm) const;
  bool KeepsFrames(std::span<const LocationId> frames) const;

 private:
  explicit StackFilter(const Selection& selection) : selection_(&selection) {}

  const Selection* selection_;
  std::optional<Pattern> comm_;
  std::vector<bool> in_focus_;  // By location.
};

// Drops the stacks of other tasks and functions, and sums each event's totals from those left.
Result<> KeepSelectedStacks(const Selection& selection, Profile& profile);

}  // namespace unwindfs::profile
