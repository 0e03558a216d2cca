#include "convert/profile/share_change.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "convert/profile/sampling_noise.h"

namespace unwindfs::profile {
namespace {

NoisyWeight AsNoisy(const WeightSum& sum) { return {static_cast<double>(sum.weight), sum.squares}; }

double DeviationBetween(const TimeStep& a, const TimeStep& b) {
  const double deviation =
      DeviationOfShares(AsNoisy(a.selected), AsNoisy(a.all), AsNoisy(b.selected), AsNoisy(b.all));
  return std::isnan(deviation) ? 0 : deviation;
}

TimeStep JoinedSteps(TimeStep a, const TimeStep& b) {
  a.selected += b.selected;
  a.all += b.all;
  return a;
}

double ShareInStep(const TimeStep& step) {
  return static_cast<double>(step.selected.weight) / static_cast<double>(step.all.weight);
}

// Discounts the deviation at `split` by how much neighbours differ elsewhere, which for sampling
// alone is one standard error. A later change spoils only one such difference.
// The change goes on at `rest`, which is `split` or next to it.
double AgainstWavering(double deviation, const std::vector<TimeStep>& steps, size_t split,
                       size_t rest) {
  if (steps.size() <= 2) return deviation;
  const auto pairs = static_cast<double>(steps.size() - (rest == split ? 2 : 3));
  double variance = 0;
  for (size_t at = 1; at < steps.size(); ++at) {
    if (at == split || at == rest) continue;
    variance += std::pow(DeviationBetween(steps[at - 1], steps[at]), 2) / pairs;
  }
  // Two differences that share a step are not independent.
  const double freedom = 2 * pairs * pairs / (3 * pairs - 1);
  // Few steps prove little, so unless they plainly waver, sampling alone counts as so many more.
  constexpr double kPriorFreedom = 10;
  if (variance < 1 + 3 * std::sqrt(2 / freedom)) {
    const double blended = (variance * freedom + kPriorFreedom) / (freedom + kPriorFreedom);
    return deviation / std::sqrt(std::max(blended, 1.0));
  }
  // From Student's t to a normal deviate, after Wallace.
  const double t = deviation / std::sqrt(variance);
  return std::sqrt((freedom - 0.5) * std::log1p(t * t / freedom));
}

// A change within a step is seen on both sides of that step, and neither is wavering.
bool StandsOut(double deviation, const std::vector<TimeStep>& steps, size_t split) {
  constexpr size_t kFewestToSpareOne = 5;
  const double limit = NormalLimit(0.004 / static_cast<double>(steps.size() - 1));
  const auto rise_at = [&steps](size_t at) {
    return ShareInStep(steps[at]) - ShareInStep(steps[at - 1]);
  };
  for (size_t rest = std::max<size_t>(split - 1, 1); rest <= split + 1 && rest < steps.size();
       ++rest) {
    const bool may_be_one_change =
        rest == split || (steps.size() >= kFewestToSpareOne && rise_at(rest) * rise_at(split) > 0);
    if (may_be_one_change && AgainstWavering(deviation, steps, split, rest) > limit) return true;
  }
  return false;
}

}  // namespace

std::optional<size_t> FindShareChange(std::span<const TimeStep> steps) {
  std::vector<TimeStep> busy;
  std::vector<size_t> numbers;
  for (size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].all.weight == 0) continue;
    busy.push_back(steps[index]);
    numbers.push_back(index);
  }
  if (busy.size() < 2) return std::nullopt;
  std::vector<TimeStep> from_here = busy;
  for (size_t at = busy.size() - 1; at-- > 0;)
    from_here[at] = JoinedSteps(busy[at], from_here[at + 1]);

  size_t split = 0;
  double clearest = 0;
  TimeStep before = busy[0];
  for (size_t at = 1; at < busy.size(); before = JoinedSteps(before, busy[at++])) {
    if (const double deviation = DeviationBetween(before, from_here[at]); deviation > clearest) {
      clearest = deviation;
      split = at;
    }
  }
  if (split == 0 || !StandsOut(clearest, busy, split)) return std::nullopt;
  return numbers[split];
}

}  // namespace unwindfs::profile
