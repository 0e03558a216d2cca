// Which changes in a table could come of sampling alone. Chance takes some row past the limit in
// under 1 table of 100, and the limit is always under 5 standard errors.
#pragma once

#include <span>

#include "convert/profile/top_table.h"

namespace unwindfs::profile {

class SamplingNoise {
 public:
  // `rows` are the whole table, so their own weights add up to each profile's.
  SamplingNoise(std::span<const TopRow> rows, bool as_shares);

  bool ExplainsSelf(const TopRow& row) const;
  bool ExplainsTotal(const TopRow& row) const;

 private:
  // Some samples of one profile.
  struct Weights {
    double sum = 0;
    double squares = 0;
  };

  // The change, in standard errors.
  double DeviationOfAmounts(Weights now, Weights base) const;
  double DeviationOfShares(Weights now, Weights base) const;
  bool Explains(Weights now, Weights base) const;

  bool as_shares_;
  Weights all_now_;
  Weights all_base_;
  double limit_ = 0;
};

}  // namespace unwindfs::profile
