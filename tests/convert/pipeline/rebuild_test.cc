#include <gmock/gmock.h>

#include "convert/pipeline/chain_codec.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;

// JIT code is unwound by frame pointers, so this needs no binary. Of the stack, the unwinder reads
// words 0, 1 and 5; `filler` is in the others.
SampleSpec JitSample(uint64_t leaf, uint64_t caller, uint64_t filler = 0) {
  return {.ip = leaf, .fp = kTestSp, .stack = {kTestSp + 32, caller, filler, filler, 0, 0x1f01}};
}

RecordingBuilder JitRecording() { return RecordingBuilder().Mmap("//anon", 0x1000, 0x1000); }

std::string ManySamples() {
  RecordingBuilder builder = JitRecording();
  for (uint32_t i = 0; i < 3000; ++i) {
    if (i % 500 == 0) builder.Task(kTestPid).Fork(100 + i).Task(100 + i).Round();
    builder.Sample(JitSample(0x1000 + i % 13, 0x1800 + i % 17));
  }
  return builder.Build();
}

TEST(Rebuild, ThreadsChangeNeitherTheViewNorWhatIsStored) {
  const std::string raw = ManySamples();
  const ConvertedView one = ConvertOrDie(raw);
  EXPECT_THAT(one.user_chains[0], ElementsAre(0x1000, 0x17ff, 0x1f00));
  for (const unsigned threads : {2, 5}) {
    const ConvertedView many = ConvertOrDie(raw, {.threads = threads});
    EXPECT_TRUE(many.bytes == one.bytes);
    EXPECT_TRUE(many.unwinding == one.unwinding);
  }
}

TEST(Rebuild, StoredChainsGiveEveryViewThatUnwindingDoes) {
  const std::string raw = ManySamples();
  const pipeline::Unwinding stored =
      ConvertOrDie(raw, {.view = {.callchains = sanitize::CallchainFilter::kKernel}}).unwinding;
  EXPECT_EQ(*std::ranges::max_element(stored.sample_chains.at(0)), 13U * 17 - 1);
  for (const sanitize::Policy policy :
       {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
    const ConvertedView unwound = ConvertOrDie(raw, {.view = {.policy = policy}});
    const ConvertedView rebuilt =
        ConvertOrDie(raw, {.view = {.policy = policy}, .threads = 2, .stored = &stored});
    EXPECT_TRUE(rebuilt.bytes == unwound.bytes);
    EXPECT_EQ(rebuilt.report.stops, unwound.report.stops);
    EXPECT_EQ(rebuilt.report.jit_frames, 6000U);
  }
}

TEST(Rebuild, ChainsAreStaleWhenAByteThatWasUsedChanges) {
  const auto with = [](const SampleSpec& sample) { return JitRecording().Sample(sample).Build(); };
  const pipeline::Unwinding stored = ConvertOrDie(with(JitSample(0x1000, 0x1800))).unwinding;
  const SampleSpec same = JitSample(0x1000, 0x1800);
  for (const std::string& raw :
       {with(JitSample(0x1001, 0x1800)), with(JitSample(0x1000, 0x1801)), with({.ip = 0x1000}),
        JitRecording().Build(), JitRecording().Sample(same).Sample(same).Build(),
        JitRecording().Sample(same).ListBuildId("/app", "aa").Build(),
        RecordingBuilder().Mmap("//anon", 0x1000, 0x2000).Sample(same).Build()}) {
    const Result<ConvertedView> view = TryConvert(raw, {.stored = &stored});
    ASSERT_FALSE(view);
    EXPECT_EQ(view.error().kind, ErrorKind::kStale);
  }
  EXPECT_TRUE(TryConvert(with(JitSample(0x1000, 0x1800, 0x5ec7e7)), {.stored = &stored}));
}

TEST(Rebuild, TheDigestDoesNotDependOnWhatThisReleaseUnderstands) {
  const auto digest = [](std::string_view record, const std::string& feature) {
    return ConvertOrDie(JitRecording()
                            .Record(perf::RecordType{60}, record)
                            .RawFeature(perf::Feature{40}, feature)
                            .Build())
        .unwinding.digest;
  };
  EXPECT_NE(digest("one", "one"), digest("two", "one"));
  EXPECT_EQ(digest("one", "one"), digest("one", "two"));
}

// A stored digest is what lets a later release use the chains that an earlier one found.
TEST(Rebuild, TheDigestOfARecordingNeverChanges) {
  const std::string raw = JitRecording().Comm("app").Sample(JitSample(0x1000, 0x1800)).Build();
  // The digest covers the words that were read, and which those are is stored with the chain.
  const RuntimeAddr frames[] = {RuntimeAddr{0x1000}, RuntimeAddr{0x17ff}, RuntimeAddr{0x1f00}};
  const uint16_t reads[] = {8, 0, 40, 32};
  pipeline::ChainEncoder chains;
  chains.Add({.frames = frames, .reads = reads}, 0);
  pipeline::Unwinding stored = ConvertOrDie(raw).unwinding;
  stored.chains.assign(chains.bytes().begin(), chains.bytes().end());
  stored.digest = {4700271053440246306U, 16987693443497616762U};
  EXPECT_EQ(RefusalOf(raw, {.stored = &stored}), "");
}

}  // namespace
}  // namespace unwindfs
