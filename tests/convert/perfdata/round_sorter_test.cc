#include "convert/perfdata/round_sorter.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <random>

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kTestBlockSize = 4096;

std::shared_ptr<const perf::Block> NewBlock() {
  void* data = mmap(nullptr, kTestBlockSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return std::make_shared<perf::Block>(data, kTestBlockSize, false);
}

void PushTimes(perf::RoundSorter& sorter, std::initializer_list<uint64_t> times) {
  const auto block = NewBlock();
  for (const uint64_t time_ns : times) sorter.Push({.time_ns = time_ns}, block);
}

std::vector<uint64_t> PopTimes(perf::RoundSorter& sorter) {
  perf::RecordBatch batch;
  sorter.Pop(batch, SIZE_MAX);
  std::vector<uint64_t> times;
  times.reserve(batch.records.size());
  for (const perf::Record& record : batch.records) times.push_back(record.time_ns);
  return times;
}

TEST(RoundSorter, LetsARoundGoOnlyWhenTheNextHasEnded) {
  perf::RoundSorter sorter;
  PushTimes(sorter, {1, 3, 5, 2});
  sorter.EndRound();
  EXPECT_THAT(PopTimes(sorter), IsEmpty());
  PushTimes(sorter, {7, 4, 6});
  sorter.EndRound();
  EXPECT_THAT(PopTimes(sorter), ElementsAre(1, 2, 3, 4, 5));
  sorter.EndInput();
  EXPECT_THAT(PopTimes(sorter), ElementsAre(6, 7));
  EXPECT_EQ(sorter.late_records(), 0U);
}

TEST(RoundSorter, WithoutRoundsHoldsNoMoreRecordsThanItsCapacity) {
  perf::RoundSorter sorter({.records = 3});
  PushTimes(sorter, {5, 1, 4, 2, 6});
  EXPECT_FALSE(sorter.WantsInput());
  EXPECT_THAT(PopTimes(sorter), ElementsAre(1, 2));
  PushTimes(sorter, {1});
  EXPECT_THAT(PopTimes(sorter), ElementsAre(1));
  EXPECT_EQ(sorter.late_records(), 1U);
}

TEST(RoundSorter, WithTheDisorderOfAnEarlierReadingHoldsWhatThatTakesAndNoMore) {
  const auto read = [](perf::RoundSorter& sorter) {
    std::vector<uint64_t> times;
    for (const uint64_t time_ns : {10, 20, 30, 40, 50, 15, 60, 70}) {
      PushTimes(sorter, {time_ns});
      for (const uint64_t popped_ns : PopTimes(sorter)) times.push_back(popped_ns);
    }
    return times;
  };
  perf::RoundSorter first({.records = 2});
  EXPECT_THAT(read(first), ElementsAre(10, 20, 30, 15, 40, 50));
  perf::RoundSorter second({.records = 2}, first.disorder_ns());
  EXPECT_THAT(read(second), ElementsAre(10, 15, 20, 30));
  EXPECT_EQ(second.late_records(), 0U);
}

TEST(RoundSorter, WithoutRoundsHoldsNoMoreBuffersThanItsCapacity) {
  perf::RoundSorter sorter({.buffer_bytes = 2 * kTestBlockSize});
  std::vector<std::weak_ptr<const perf::Block>> blocks;
  for (uint64_t time_ns = 1; time_ns <= 100; ++time_ns) {
    const auto block = NewBlock();
    blocks.push_back(block);
    sorter.Push({.time_ns = time_ns}, block);
    PopTimes(sorter);
  }
  EXPECT_EQ(std::ranges::count_if(blocks, [](const auto& block) { return !block.expired(); }), 2);
}

TEST(RoundSorter, CountsABufferOnceWhenFilesTakeTurns) {
  perf::RoundSorter sorter({.buffer_bytes = 2 * kTestBlockSize});
  const std::array blocks = {NewBlock(), NewBlock()};
  for (uint16_t i = 0; i < 10; ++i) sorter.Push({.time_ns = 1U + i}, blocks[i % 2]);
  EXPECT_THAT(PopTimes(sorter), IsEmpty());
}

TEST(RoundSorter, IsAStableSortForAnyBatchSize) {
  std::mt19937 random(7);
  for (const size_t batch_size : {1, 7, 1000}) {
    perf::RoundSorter sorter;
    auto block = NewBlock();
    std::vector<std::pair<uint64_t, uint64_t>> expected;
    for (uint64_t offset = 0; offset < 2000; ++offset) {
      if (random() % 50 == 0) block = NewBlock();
      expected.emplace_back(random() % 40, offset);
      sorter.Push({.time_ns = expected.back().first, .offset = offset}, block);
    }
    sorter.EndInput();
    std::vector<std::pair<uint64_t, uint64_t>> sorted;
    while (!sorter.empty()) {
      perf::RecordBatch batch;
      sorter.Pop(batch, batch_size);
      for (const perf::Record& record : batch.records)
        sorted.emplace_back(record.time_ns, record.offset);
    }
    std::ranges::sort(expected);
    EXPECT_EQ(sorted, expected);
  }
}

}  // namespace
}  // namespace unwindfs
