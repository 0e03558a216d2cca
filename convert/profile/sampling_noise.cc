#include "convert/profile/sampling_noise.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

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

double Deviance(double seen, double expected) {
  return seen > 0 ? 2 * seen * std::log(seen / expected) : 0;
}

}  // namespace

double NormalLimit(double probability) {
  double low = 0;
  double high = 10;
  for (int step = 0; step < 30; ++step) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > probability ? low : high) = middle;
  }
  return high;
}

SamplingNoise::SamplingNoise(std::span<const TopRow> rows, const TopRow& whole, bool as_shares)
    : as_shares_(as_shares),
      all_now_{static_cast<double>(whole.now.total), whole.now.total_squares},
      all_base_{static_cast<double>(whole.base.total), whole.base.total_squares} {
  // A figure is no risk if it would be noise even with all its samples in one profile.
  const auto could_stand_out = [this](double sum, double squares) {
    const NoisyWeight all = {sum, squares};
    return !Explains(all, {}) || !Explains({}, all);
  };
  limit_ = 3;
  double figures = 1;
  for (const TopRow& row : rows) {
    const auto self = static_cast<double>(row.now.self + row.base.self);
    const auto total = static_cast<double>(row.now.total + row.base.total);
    if (could_stand_out(self, row.now.self_squares + row.base.self_squares)) ++figures;
    if (total != self && could_stand_out(total, row.now.total_squares + row.base.total_squares)) {
      ++figures;
    }
  }
  limit_ = std::min(NormalLimit(0.005 / figures), 4.8);
}

bool SamplingNoise::ExplainsSelf(const TopRow& row) const {
  return Explains({static_cast<double>(row.now.self), row.now.self_squares},
                  {static_cast<double>(row.base.self), row.base.self_squares});
}

bool SamplingNoise::ExplainsTotal(const TopRow& row) const {
  return Explains({static_cast<double>(row.now.total), row.now.total_squares},
                  {static_cast<double>(row.base.total), row.base.total_squares});
}

bool SamplingNoise::Explains(NoisyWeight now, NoisyWeight base) const {
  // A figure with no variance gives NaN, and has not changed.
  return !((as_shares_ ? DeviationOfShares(now, all_now_, base, all_base_)
                       : DeviationOfAmounts(now, base)) > limit_);
}

// A profile that was sampled more coarsely would have had coarser samples of this row too, even if
// it has none.
double SamplingNoise::DeviationOfAmounts(NoisyWeight now, NoisyWeight base) const {
  double variance = now.squares + base.squares;
  if (all_now_.sum > 0 && all_base_.sum > 0) {
    const double ratio = all_now_.squares / all_now_.sum / (all_base_.squares / all_base_.sum);
    variance = std::max(variance, now.squares / ratio + base.squares * ratio);
  }
  return std::abs(now.sum - base.sum) / std::sqrt(variance);
}

// A share varies as p(1 - p), so one near 100% varies as little as one near 0. This is the test of
// likelihoods for a table of 2 by 2 counts, which holds for few samples and for profiles of unlike
// sizes, where the normal one does not. Weights count in units of each profile's typical sample.
double DeviationOfShares(NoisyWeight now, NoisyWeight all_now, NoisyWeight base,
                         NoisyWeight all_base) {
  const double now_unit = all_now.squares / all_now.sum;
  const double base_unit = all_base.squares / all_base.sum;
  const double now_count = all_now.sum / now_unit;
  const double base_count = all_base.sum / base_unit;
  const double count = now_count + base_count;
  const double share = (now.sum / now_unit + base.sum / base_unit) / count;
  // Counts are whole numbers, so half a sample of the difference proves nothing.
  const double excess = now.sum / now_unit - share * now_count;
  const double moved = std::copysign(std::max(std::abs(excess) - 0.5, 0.0), excess);
  double deviance = 0;
  for (const auto& [expected, change] : {std::pair(share * now_count, moved),
                                         {(1 - share) * now_count, -moved},
                                         {share * base_count, -moved},
                                         {(1 - share) * base_count, moved}}) {
    deviance += Deviance(expected + change, expected);
  }
  // By how much the row's own weights, and those of the rest, make it vary more than counts do.
  const double own = now.squares / (now_unit * now_unit) + base.squares / (base_unit * base_unit);
  const double dispersion =
      ((1 - share) * own / share + share * std::max(count - own, 0.0) / (1 - share)) / count;
  return std::sqrt(deviance / dispersion);
}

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
