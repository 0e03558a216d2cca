#include "convert/profile/sampling_noise.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace unwindfs::profile {
namespace {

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

}  // namespace unwindfs::profile
