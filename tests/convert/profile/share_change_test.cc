
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "convert/profile/sampling_noise.h"

namespace unwindfs::profile {
namespace {

struct SimulatedSeries {
  size_t steps = 0;
  double samples = 0;  // In a step.
  double share = 0;
  double traffic = 1;   // The busiest steps have so many times as many.
  double wavering = 0;  // Of each step's true share, in standard errors of sampling.

  double error() const { return std::sqrt(share * (1 - share) / samples); }

  // The share is 5 standard errors higher in the steps from `first` up to `end`.
  std::vector<TimeStep> Draw(std::mt19937_64& random, size_t first = 0, size_t end = 0) const {
    const auto sum_of = [](uint64_t count) {
      return WeightSum{count, count * 1000, static_cast<double>(count) * 1e6};
    };
    std::vector<TimeStep> series;
    for (size_t step = 0; step < steps; ++step) {
      const double errors =
          (step >= first && step < end ? 5 : 0) + wavering * std::normal_distribution()(random);
      const auto all =
          std::poisson_distribution<uint64_t>(samples * (step % 8 < 4 ? 1 : traffic))(random);
      const uint64_t part = std::binomial_distribution<uint64_t>(
          all, std::clamp(share + errors * error(), 0.0, 1.0))(random);
      series.push_back({.selected = sum_of(part), .all = sum_of(all)});
    }
    return series;
  }
};

TEST(ShareChange, IsReportedInUnderOneSteadySeriesOfAHundred) {
  std::mt19937_64 random(1);
  for (const SimulatedSeries& series : std::vector<SimulatedSeries>{{2, 1000, 0.2},
                                                                    {6, 5000, 0.5},
                                                                    {30, 100, 0.02},
                                                                    {30, 5000, 0.1, 10},
                                                                    {200, 300, 0.95},
                                                                    {30, 1e6, 0.1, 1, 20},
                                                                    {12, 1e6, 0.1, 1, 5}}) {
    int alarms = 0;
    for (int trial = 0; trial < 2000; ++trial)
      alarms += FindShareChange(series.Draw(random)) ? 1 : 0;
    EXPECT_LT(alarms, 20) << series.steps << " steps of " << series.samples;
  }
}

TEST(ShareChange, OfFiveStandardErrorsIsFoundToWithinAStep) {
  std::mt19937_64 random(2);
  for (const SimulatedSeries& series : std::vector<SimulatedSeries>{
           {8, 2000, 0.3}, {30, 5000, 0.1}, {30, 2000, 0.5, 5}, {200, 1000, 0.2}}) {
    int found = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      const size_t first = 2 + random() % (series.steps - 3);
      const size_t at =
          FindShareChange(series.Draw(random, first, series.steps)).value_or(SIZE_MAX / 2);
      found += at + 1 >= first && at <= first + 1 ? 1 : 0;
    }
    EXPECT_GE(found, 970) << series.steps << " steps of " << series.samples;
  }
}

TEST(ShareChange, IsFoundInTheMiddleOfADayOfAWeek) {
  const auto sum_of = [](uint64_t count) {
    return WeightSum{count, count * 1000, static_cast<double>(count) * 1e6};
  };
  for (size_t changing = 1; changing <= 5; ++changing) {
    std::vector<TimeStep> week(7);
    for (size_t day = 0; day < week.size(); ++day) {
      week[day].all = sum_of(100'000);
      week[day].selected = sum_of(day < changing ? 10'000 : 50'000);
    }
    week[changing].selected = sum_of(30'000);
    const size_t at = FindShareChange(week).value_or(0);
    EXPECT_GE(at, changing);
    EXPECT_LE(at, changing + 1);
  }
}

TEST(ShareChange, IsNamedByTheFirstStepThatHasSamples) {
  std::mt19937_64 random(3);
  std::vector<TimeStep> series = SimulatedSeries{20, 5000, 0.2}.Draw(random, 10, 20);
  series[9] = series[10] = {};
  EXPECT_EQ(FindShareChange(series), 11);
  EXPECT_EQ(FindShareChange({}), std::nullopt);
}

}  // namespace
}  // namespace unwindfs::profile
