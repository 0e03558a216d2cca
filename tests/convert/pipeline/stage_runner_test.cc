#include "convert/pipeline/stage_runner.h"

#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "convert/pipeline/batch.h"

namespace unwindfs {
namespace {

// Passes numbered batches through, and notes the order in which they come out.
struct Numbering {
  uint64_t count = 500;
  uint64_t first_bad = UINT64_MAX;
  uint64_t next = 0;
  std::vector<uint64_t> seen;

  Result<> Run(unsigned threads) {
    const auto first = [this](pipeline::Batch& batch) -> Result<bool> {
      if (next > 3 && next - 3 > first_bad) return Fail("first {}", next);
      batch.cut_frames = next;
      return next++ < count;
    };
    const auto middle = [this](pipeline::Batch& batch, unsigned /*thread*/) -> Result<> {
      for (uint64_t i = 0; i < batch.cut_frames % 7; ++i) std::this_thread::yield();
      if (batch.cut_frames >= first_bad) return Fail("middle {}", batch.cut_frames);
      return {};
    };
    const auto last = [this](const pipeline::Batch& batch) -> Result<> {
      seen.push_back(batch.cut_frames);
      return {};
    };
    return pipeline::RunStages<pipeline::Batch>({first, middle, last}, threads);
  }
};

TEST(StageRunner, KeepsTheOrderOfBatches) {
  std::vector<uint64_t> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  for (const unsigned threads : {1, 2, 8}) {
    Numbering run;
    EXPECT_TRUE(run.Run(threads));
    EXPECT_EQ(run.seen, expected);
  }
}

TEST(StageRunner, StopsAtTheEarliestError) {
  for (const unsigned threads : {1, 2, 8}) {
    Numbering run{.first_bad = 100};
    const Result<> result = run.Run(threads);
    ASSERT_FALSE(result);
    EXPECT_EQ(result.error().message, "middle 100");
    EXPECT_EQ(run.seen.size(), 100U);
  }
}

}  // namespace
}  // namespace unwindfs
