// One profile as a part of a table: all that is needed of it besides its stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "convert/profile/selection.h"
#include "convert/profile/stack_sums.h"
#include "convert/profile/time_steps.h"
#include "convert/query/input_reader.h"

namespace unwindfs::query {

struct Summand {
  // Its stacks are in the sums of its hour. If not, a stored summand has nothing else.
  bool is_summed = false;
  bool was_profile = false;
  profile::ProfileId id;
  profile::Worth worth;
  profile::SampleSpan span;
  profile::Period recorded;  // Within the selection's range, as is `sum`.
  std::string host;
  bool has_cgroups = false;
  std::string event;
  profile::Unit unit = profile::Unit::kCount;
  profile::EventKind kind = profile::EventKind::kOther;
  bool has_samples = false;  // Of that event, at any time.
  profile::WeightSum sum;
  uint64_t nameless_weight = 0;  // Of the stacks whose innermost frame has no name.
  uint64_t recorded_samples = 0;
  uint64_t lost_samples = 0;
  uint64_t lost_records = 0;
  profile::Stretches gaps;  // In `recorded`.

  bool IsWithin(const profile::Selection& selection) const;
};
UNWINDFS_FIELDS(Summand, is_summed, was_profile, id, worth, span, recorded, host, has_cgroups,
                event, unit, kind, has_samples, sum, nameless_weight, recorded_samples,
                lost_samples, lost_records, gaps)

struct ReadInput {
  profile::Profile profile;  // With all the stacks of the selection's range.
  profile::SampleTimes times;
  size_t event = 0;
  Summand summand;
  bool is_whole = false;  // The range has cut nothing off.
};

// With the detail that steps of `step_ns` need. Nothing if it is outside the selection's time.
Result<std::optional<ReadInput>> ReadSummand(const Query& query, const QueryFiles& files,
                                             uint32_t input, int64_t step_ns);

}  // namespace unwindfs::query
