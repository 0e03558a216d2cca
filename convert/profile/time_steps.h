// The steps of a table by time. They start at multiples of their length since 1970.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/profile/top_table.h"

namespace unwindfs::profile {

inline constexpr int64_t kHourNs = int64_t{3600} * 1'000'000'000;
inline constexpr int64_t kDayNs = 24 * kHourNs;
inline constexpr uint64_t kMaxSteps = 100'000;

// Times of day, up to and without the second.
struct Period {
  int64_t from_ns = 0;
  int64_t to_ns = 0;

  bool empty() const { return to_ns <= from_ns; }
};
UNWINDFS_FIELDS(Period, from_ns, to_ns)

// The shortest round length that needs no more than `max_steps`. Each such length is a multiple of
// all the shorter ones.
int64_t FittingStep(Period period, uint64_t max_steps);

// Fails past kMaxSteps.
Result<> CheckStepCount(Period period, int64_t step_ns);

// They cover `whole`, which holds all that is `recorded`. Each of `sums` lies within one step.
Result<std::vector<TimeStep>> StepsOf(const std::map<int64_t, TimeStep>& sums, Period whole,
                                      std::vector<Period> recorded, int64_t step_ns);

// The least period that holds them all.
Period Around(const std::vector<Period>& periods);

}  // namespace unwindfs::profile
