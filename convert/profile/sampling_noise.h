// Which changes in a table could come of sampling alone. Chance takes some row past the limit in
// under 1 table of 100, and the limit is always under 5 standard errors.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "convert/profile/top_table.h"

namespace unwindfs::profile {

// Some samples of one profile.
struct NoisyWeight {
  double sum = 0;
  double squares = 0;
};

// By how many standard errors the shares of two parts in their wholes differ. NaN if neither
// varies.
double DeviationOfShares(NoisyWeight now, NoisyWeight all_now, NoisyWeight base,
                         NoisyWeight all_base);

// What a normal deviate passes, in either direction, with that probability.
double NormalLimit(double probability);

class SamplingNoise {
 public:
  // `whole` is all that the rows are part of.
  SamplingNoise(std::span<const TopRow> rows, const TopRow& whole, bool as_shares);

  bool ExplainsSelf(const TopRow& row) const;
  bool ExplainsTotal(const TopRow& row) const;

 private:
  // The change, in standard errors.
  double DeviationOfAmounts(NoisyWeight now, NoisyWeight base) const;
  bool Explains(NoisyWeight now, NoisyWeight base) const;

  bool as_shares_;
  NoisyWeight all_now_;
  NoisyWeight all_base_;
  double limit_ = 0;
};

// The step of time from which a share is clearly different.
// The share is `selected` in `all`. Of several changes it gives the clearest. Chance gives one in
// under 1 steady series of 100. It takes dozens of steps to allow as well for a share that wavers
// by more than sampling makes it.
std::optional<size_t> FindShareChange(std::span<const TimeStep> steps);

}  // namespace unwindfs::profile
