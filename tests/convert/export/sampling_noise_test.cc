// The noise mark, against seeded simulations.
#include "convert/profile/sampling_noise.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace unwindfs {
namespace {

profile::TopAmounts AmountsOfSamples(uint64_t count, uint64_t weight) {
  const auto squares = static_cast<double>(count * weight * weight);
  return {count * weight, count * weight, squares, squares};
}

profile::TopRow WholeOf(const std::vector<profile::TopRow>& rows) {
  profile::TopRow whole;
  for (const profile::TopRow& row : rows) {
    whole.now += row.now;
    whole.base += row.base;
  }
  return whole;
}

struct SimulatedTable {
  int rows = 0;
  double skew = 1;  // The share of row N goes as N to the power of minus this.
  double samples = 0;
  double base_samples = 0;
  uint64_t base_weight = 1;  // Of each sample.
  uint64_t odd_weight = 1;   // A factor on the weights in every other row.
};

// In how many of 1,000 tables some change of pure chance is not marked.
int FalseAlarms(const SimulatedTable& table, bool as_shares) {
  std::mt19937_64 random(24);
  std::vector<std::poisson_distribution<uint64_t>> now;
  std::vector<std::poisson_distribution<uint64_t>> base;
  double sum = 0;
  for (int row = 1; row <= table.rows; ++row) sum += std::pow(row, -table.skew);
  for (int row = 1; row <= table.rows; ++row) {
    now.emplace_back(table.samples * std::pow(row, -table.skew) / sum);
    base.emplace_back(table.base_samples * std::pow(row, -table.skew) / sum);
  }
  int alarms = 0;
  std::vector<profile::TopRow> rows(table.rows);
  for (int trial = 0; trial < 1000; ++trial) {
    for (size_t row = 0; row < rows.size(); ++row) {
      const uint64_t weight = row % 2 == 1 ? table.odd_weight : 1;
      rows[row].now = AmountsOfSamples(now[row](random), weight);
      rows[row].base = AmountsOfSamples(base[row](random), weight * table.base_weight);
    }
    const profile::SamplingNoise noise(rows, WholeOf(rows), as_shares);
    alarms += !std::ranges::all_of(rows, [&](const auto& row) { return noise.ExplainsSelf(row); });
  }
  return alarms;
}

TEST(SamplingNoise, LeavesChanceUnmarkedInUnderOneTableOfAHundred) {
  for (const SimulatedTable& table : std::vector<SimulatedTable>{{2, 4, 2000, 2000},
                                                                 {20, 0, 5000, 5000},
                                                                 {100, 1, 1000, 3000},
                                                                 {100, 1.5, 100, 20000},
                                                                 {30, 1, 5000, 500, 10},
                                                                 {30, 1, 3000, 3000, 1, 50}}) {
    EXPECT_LT(FalseAlarms(table, true), 10) << table.rows << " rows, " << table.samples;
  }
  EXPECT_LT(FalseAlarms({100, 1, 3000, 3000}, false), 10);
  EXPECT_LT(FalseAlarms({30, 1, 5000, 500, 10}, false), 10);
}

TEST(SamplingNoise, MarksNoChangeOfFiveStandardErrorsInAShare) {
  constexpr uint64_t kSamples = 400'000;
  for (const uint64_t others : {1, 5000}) {
    for (const double share : {0.001, 0.1, 0.5, 0.9, 0.999}) {
      const double error = std::sqrt(2 * share * (1 - share) * kSamples);
      const auto before = static_cast<uint64_t>(share * kSamples - 2.5 * error);
      const auto after = static_cast<uint64_t>(std::ceil(share * kSamples + 2.5 * error));
      std::vector<profile::TopRow> rows(others + 1);
      rows[0] = {"changed", AmountsOfSamples(after, 3), AmountsOfSamples(before, 7)};
      for (uint64_t row = 0; row < others; ++row) {
        rows[row + 1].now = AmountsOfSamples((kSamples - after + row) / others, 3);
        rows[row + 1].base = AmountsOfSamples((kSamples - before + row) / others, 7);
      }
      const profile::SamplingNoise noise(rows, WholeOf(rows), true);
      EXPECT_FALSE(noise.ExplainsSelf(rows[0])) << share << " among " << others;
      EXPECT_FALSE(noise.ExplainsTotal(rows[0]));
    }
  }
}

TEST(SamplingNoise, MarksARowThatIsAllOfBothProfiles) {
  const std::vector<profile::TopRow> rows = {
      {"main", AmountsOfSamples(1000, 3), AmountsOfSamples(70, 11)}};
  EXPECT_TRUE(profile::SamplingNoise(rows, WholeOf(rows), true).ExplainsTotal(rows[0]));
}

}  // namespace
}  // namespace unwindfs
