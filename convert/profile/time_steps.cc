#include "convert/profile/time_steps.h"

#include <algorithm>

namespace unwindfs::profile {
namespace {

uint64_t StepCount(Period period, int64_t step_ns) {
  if (period.empty()) return 0;
  return (StepStart(period.to_ns - 1, step_ns) - StepStart(period.from_ns, step_ns)) / step_ns + 1;
}

}  // namespace

int64_t FittingStep(Period period, uint64_t max_steps) {
  int64_t step_ns = 1'000'000;
  const auto fits = [&] { return StepCount(period, step_ns) <= std::max<uint64_t>(max_steps, 2); };
  // To 5 ms and on to 1 s, 5 s, 10 s, 30 s, 1 min, 5 min, 15 min, 30 min, 1 h, 3 h, 6 h, 12 h.
  for (const int factor : {5, 2, 5, 2, 5, 2, 5, 2, 3, 2, 5, 3, 2, 2, 3}) {
    if (fits()) return step_ns;
    step_ns *= factor;
  }
  while (!fits() && step_ns <= INT64_MAX / 2) step_ns *= 2;
  return step_ns;
}

Result<> CheckStepCount(Period period, int64_t step_ns) {
  const uint64_t count = StepCount(period, step_ns);
  if (count <= kMaxSteps) return {};
  return Fail(
      "that would be {} steps, and the limit is {}: give a longer --step, or a shorter range",
      count, kMaxSteps);
}

Period Around(const std::vector<Period>& periods) {
  Period around;
  for (const Period& period : periods) {
    if (period.empty()) continue;
    if (around.empty()) around = period;
    around = {std::min(around.from_ns, period.from_ns), std::max(around.to_ns, period.to_ns)};
  }
  return around;
}

Result<std::vector<TimeStep>> StepsOf(const std::map<int64_t, TimeStep>& sums, Period whole,
                                      std::vector<Period> recorded, int64_t step_ns) {
  std::erase_if(recorded, [](const Period& period) { return period.empty(); });
  if (!sums.empty()) {
    // A header may be wrong about its samples' times.
    whole =
        Around({whole, {sums.begin()->first, std::min(sums.rbegin()->first, INT64_MAX - 1) + 1}});
  }
  TRY(CheckStepCount(whole, step_ns));
  std::vector<TimeStep> steps(StepCount(whole, step_ns));
  const int64_t first_ns = StepStart(whole.from_ns, step_ns);
  for (int64_t index = 0; index < std::ssize(steps); ++index) {
    steps[index].start_ns = first_ns + index * step_ns;
  }
  const auto step_at = [&](int64_t time_ns) -> TimeStep& {
    return steps[(time_ns - first_ns) / step_ns];
  };
  for (const auto& [time_ns, sum] : sums) {
    step_at(time_ns).selected += sum.selected;
    step_at(time_ns).all += sum.all;
  }
  std::ranges::sort(recorded, {}, &Period::from_ns);
  int64_t counted_ns = 0;
  for (const Period& period : recorded) {
    for (counted_ns = std::max(counted_ns, period.from_ns); counted_ns < period.to_ns;) {
      TimeStep& step = step_at(counted_ns);
      const int64_t length_ns =
          std::min(period.to_ns - counted_ns, step_ns - (counted_ns - step.start_ns));
      step.recorded_ns += length_ns;
      counted_ns += length_ns;
    }
  }
  return steps;
}

}  // namespace unwindfs::profile
