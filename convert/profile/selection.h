// Which of a profile's samples a question is about, for every answer and every format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <span>
#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct TimeBound {
  int64_t ns = 0;            // The time of day, since 1970.
  bool is_relative = false;  // Or else, how long after each profile's first sample.

  bool operator==(const TimeBound&) const = default;
};
UNWINDFS_FIELDS(TimeBound, ns, is_relative)

// A sample must meet every part that is set.
struct Selection {
  std::optional<TimeBound> from;
  std::optional<TimeBound> to;  // A sample at this very time is left out.
  std::string comm;             // A Pattern, as are the other texts.
  std::vector<uint32_t> pids;
  std::vector<uint32_t> tids;
  std::string focus;
  std::string host;
  std::string cgroup;

  bool keeps_every_stack() const {
    return comm.empty() && pids.empty() && tids.empty() && focus.empty() && host.empty() &&
           cgroup.empty();
  }
  bool KeepsIds(uint32_t pid, uint32_t tid) const;
  bool keeps_all() const { return !from && !to && keeps_every_stack(); }
};
UNWINDFS_FIELDS(Selection, from, to, comm, pids, tids, focus, host, cgroup)

// The times of day of a header's first and last samples.
struct SampleSpan {
  // A recording's header may not say when it began, and then it may have been long ago.
  std::optional<int64_t> first_ns;
  int64_t last_ns = 0;
  bool has_waits = false;  // They may begin before its first sample, and outlast its last.

  bool MayOverlap(const Selection& selection) const;
};
UNWINDFS_FIELDS(SampleSpan, first_ns, last_ns, has_waits)

// When a recording or a view was made: by its header's clock, or else by the time of its last
// sample.
class SampleTimes {
 public:
  SampleTimes(const perf::Metadata& metadata, int64_t modified_ns);

  const SampleSpan& span() const { return span_; }
  std::optional<int64_t> first_ns() const { return span_.first_ns; }
  int64_t last_ns() const { return span_.last_ns; }
  bool MayOverlap(const Selection& selection) const { return span_.MayOverlap(selection); }

  // These two are for a view, whose header has the times of its first and last samples.
  TimeRange RangeOf(const Selection& selection) const;
  int64_t TimeOfDay(uint64_t sample_ns) const {
    return static_cast<int64_t>(sample_ns + offset_ns_);
  }

 private:
  uint64_t first_sample_ns_ = 0;
  uint64_t offset_ns_ = 0;  // From the samples' clock to the time of day, modulo 2^64.
  SampleSpan span_;
};

// Reads the profile's samples, and keeps the stacks and samples that are selected. `detail` is at
// least kStacks. The events' totals stay those of all samples.
Result<> ReadSelection(Profile& profile, ProfileDetail detail, const Selection& selection,
                       TimeRange range);

// The second half of that, for a profile whose stacks have been read.
Result<> KeepSelectedStacks(Profile& profile, const Selection& selection);

// Whether each thread's name, host and cgroup meet the selection.
Result<std::vector<bool>> SelectedTasks(const Selection& selection,
                                        std::span<const Thread> threads);

// By event, of the stacks that the profile has.
std::vector<Totals> SelectedTotals(const Profile& profile);

}  // namespace unwindfs::profile
