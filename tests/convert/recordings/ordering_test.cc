// Records are in order only within one CPU's buffer, and a sample needs the mappings of its time.
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

class Ordering : public testing::Test {
 protected:
  TempDir dir_;
  KnownBinary binary_{dir_ / "libknown.so"};
  RecordingBuilder builder_;
  const std::vector<uint64_t> whole_ = KnownBinary::Chain();
  const std::vector<uint64_t> leaf_only_ = {whole_[0]};
};

TEST_F(Ordering, UsesAMappingThatIsWrittenOneRoundAfterItsSample) {
  builder_.At(1000).Comm("app").Round().At(3000).Sample(KnownBinary::Sample()).Round();
  binary_.MapInto(builder_.At(2000));
  const ConvertedView view = ConvertOrDie(builder_.Round().Build());
  EXPECT_THAT(view.user_chains, ElementsAre(whole_));
  EXPECT_EQ(view.report.late_records, 0);
}

TEST_F(Ordering, DoesNotUseAMappingBeforeItsTimeOrAfterAnExec) {
  binary_.MapInto(builder_.At(2000));
  builder_.At(4000).Comm("other", true);
  for (const uint64_t time_ns : {5000, 3000, 1000}) {
    builder_.At(time_ns).Sample(KnownBinary::Sample());
  }
  EXPECT_THAT(ConvertOrDie(builder_.Build()).user_chains,
              ElementsAre(leaf_only_, whole_, leaf_only_));
}

TEST_F(Ordering, AChildInheritsMappingsAndASynthesizedForkChangesNone) {
  binary_.MapInto(builder_.At(0));
  builder_.Task(1).At(0).Fork(kTestPid, kTestPid, perf::kMiscForkExec);
  builder_.Task(kTestPid).At(1000).Sample(KnownBinary::Sample());
  builder_.Task(5000).At(3000).Sample(KnownBinary::Sample()).Task(kTestPid).At(2000).Fork(5000);
  EXPECT_THAT(ConvertOrDie(builder_.Build()).user_chains, ElementsAre(whole_, whole_));
}

TEST_F(Ordering, UsesMappingsThatAreSynthesizedAtTheTail) {
  for (int round = 0; round < 6; ++round) builder_.Sample(KnownBinary::Sample()).Round();
  binary_.MapInto(builder_.At(0));
  builder_.Cmdline({"perf", "record", "--tail-synthesize"});
  const ConvertedView view = ConvertOrDie(builder_.Build());
  EXPECT_THAT(view.user_chains, SizeIs(6));
  EXPECT_THAT(view.user_chains, Each(whole_));
}

TEST_F(Ordering, SortsABackwardRingBuffer) {
  builder_.Event({.flags = perf::kAttrSampleIdAll | perf::kAttrWriteBackward});
  for (const uint64_t time_ns : {5000, 4000, 3000}) {
    builder_.At(time_ns).Sample(KnownBinary::Sample());
  }
  binary_.MapInto(builder_.At(2000));
  const ConvertedView view = ConvertOrDie(builder_.Round().Build());
  EXPECT_THAT(view.user_chains, ElementsAre(whole_, whole_, whole_));
  EXPECT_EQ(view.samples.at(0).time_ns, 3000);
}

TEST_F(Ordering, KeepsTheFilesOrderWhenThereAreNoTimes) {
  builder_.Event({.sample_type = kDwarfLayout & ~perf::kSampleTime}).Sample(KnownBinary::Sample());
  binary_.MapInto(builder_);
  builder_.Sample(KnownBinary::Sample());
  EXPECT_THAT(ConvertOrDie(builder_.Build()).user_chains, ElementsAre(leaf_only_, whole_));
}

TEST_F(Ordering, AMappingAndASampleThatBreakTheRoundsPromiseTakeTheirPlaces) {
  constexpr size_t kRounds = 2000;
  builder_.At(5000);
  for (size_t round = 0; round < kRounds; ++round) builder_.Sample(KnownBinary::Sample()).Round();
  builder_.Comm("other", true).Round();
  binary_.MapInto(builder_.At(1000));
  builder_.At(4000).Sample(KnownBinary::Sample());
  for (const Compression compression : {Compression::kNone, Compression::kZstd}) {
    const std::string raw = builder_.Build({.compression = compression});
    const ConvertedView view = ConvertOrDie(raw);
    EXPECT_THAT(view.user_chains, testing::AllOf(SizeIs(kRounds + 1), Each(whole_)));
    EXPECT_EQ(view.samples.at(0).time_ns, 4000);
    EXPECT_EQ(view.report.late_records, 0);
    EXPECT_TRUE(ConvertOrDie(raw, {.threads = 2, .stored = &view.unwinding}).bytes == view.bytes);
  }
}

TEST_F(Ordering, SortsManyCpusWithAndWithoutRoundsOnAnyNumberOfThreads) {
  constexpr uint64_t kPasses = 8;
  constexpr uint64_t kCpus = 4;
  constexpr uint64_t kRun = 300;
  for (const bool rounds : {true, false}) {
    RecordingBuilder builder;
    binary_.MapInto(builder.Event({.stack_size = 128}).At(1));
    for (uint64_t pass = 0; pass < kPasses; ++pass) {
      for (uint64_t i = 0; i < kCpus * kRun; ++i) {
        builder.At(10 + (pass * kRun + i % kRun) * kCpus + i / kRun).Sample(KnownBinary::Sample());
      }
      if (rounds) builder.Round();
    }
    const ConvertedView view = ConvertOrDie(builder.Build());
    ASSERT_THAT(view.samples, SizeIs(kPasses * kCpus * kRun));
    for (size_t i = 0; i < view.samples.size(); ++i) {
      ASSERT_EQ(view.samples[i].time_ns, 10 + i);
      ASSERT_EQ(view.user_chains[i], whole_);
    }
    const std::string compressed =
        builder.Build({.compression = Compression::kZstd, .chunk_size = 5000});
    EXPECT_TRUE(ConvertOrDie(compressed, {.threads = 3}).bytes == view.bytes);
  }
}

}  // namespace
}  // namespace unwindfs
