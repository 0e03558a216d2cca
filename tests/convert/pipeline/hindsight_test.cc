#include "convert/pipeline/hindsight.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "convert/perfdata/round_sorter.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

// The oldest record comes after so many others, to a sorter that can hold 2, or 16 in hindsight.
Result<bool> ReadWithOldestAfter(uint64_t others, pipeline::Hindsight& hindsight) {
  void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::shared_ptr<const perf::Block> block =
      std::make_shared<perf::Block>(page, size_t{4096}, false);
  perf::RoundSorter sorter({.records = 2}, hindsight.disorder_ns());
  perf::RecordBatch batch;
  for (uint64_t index = 0; index <= others; ++index) {
    sorter.Push({.time_ns = index < others ? 100 + index : 1}, block);
    sorter.Pop(batch, SIZE_MAX);
  }
  return hindsight.WantsAnotherReading(
      {.late_records = sorter.late_records(), .disorder_ns = sorter.disorder_ns()});
}

TEST(Hindsight, DisorderUpToTheLimitTakesASecondReading) {
  pipeline::Hindsight hindsight;
  EXPECT_TRUE(OrDie(ReadWithOldestAfter(16, hindsight)));
  EXPECT_FALSE(OrDie(ReadWithOldestAfter(16, hindsight)));
}

TEST(Hindsight, DisorderPastTheLimitIsRefusedAtTheSecondReading) {
  pipeline::Hindsight hindsight;
  EXPECT_TRUE(OrDie(ReadWithOldestAfter(17, hindsight)));
  const Result<bool> second = ReadWithOldestAfter(17, hindsight);
  ASSERT_FALSE(second.has_value());
  EXPECT_THAT(second.error().message, testing::HasSubstr("out of order by more than the limit"));
}

TEST(Hindsight, AFileThatAlwaysHasMoreToTeachIsReadThreeTimes) {
  pipeline::Hindsight growing;
  pipeline::Hindsight crafted;
  for (uint32_t reading = 1; reading <= 3; ++reading) {
    EXPECT_EQ(OrDie(growing.WantsAnotherReading({.late_records = 1, .disorder_ns = reading})),
              reading < 3);
    crafted.late_chains()[std::pair<uint64_t, uint32_t>(77, reading)] = nullptr;
    EXPECT_EQ(OrDie(crafted.WantsAnotherReading({})), reading < 3);
  }
}

}  // namespace
}  // namespace unwindfs
