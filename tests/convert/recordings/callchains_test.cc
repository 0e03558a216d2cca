// What becomes of each kind of callchain, with and without a filter.
#include <gmock/gmock.h>

#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Callchains : public testing::Test {
 protected:
  using Chain = std::vector<uint64_t>;

  RecordingBuilder& Start(const std::vector<EventSpec>& events = {}) {
    for (const EventSpec& event : events) builder_.Event(event);
    binary_.MapInto(builder_.KernelMmap());
    return builder_;
  }

  SampleSpec InKernel() const {
    SampleSpec sample = KnownBinary::Sample();
    sample.pc = std::exchange(sample.ip, kernel_[0]);
    sample.mode = perf::CpuMode::kKernel;
    sample.callchain = {perf::kContextKernel, kernel_[0], kernel_[1]};
    return sample;
  }

  ConvertedView View(sanitize::CallchainFilter filter = sanitize::CallchainFilter::kAll) const {
    return ConvertOrDie(builder_.Build(), {.view = {.callchains = filter}});
  }

  TempDir dir_;
  KnownBinary binary_{dir_ / "libknown.so"};
  RecordingBuilder builder_;
  const Chain user_ = KnownBinary::Chain();
  const Chain kernel_ = {kTestKernelBase + 0x100, kTestKernelBase + 0x200};
};

TEST_F(Callchains, UserFramesFollowTheKernelChainAndItsMarker) {
  Start().Sample(InKernel());
  EXPECT_THAT(View().samples.at(0).callchain,
              ElementsAre(perf::kContextKernel, kernel_[0], kernel_[1], perf::kContextUser,
                          user_[0], user_[1], user_[2], user_[3]));
}

TEST_F(Callchains, FiltersDropNoSampleAndTheAttrsTellTheTruth) {
  SampleSpec kernel_thread = InKernel();
  kernel_thread.abi = perf::kAbiNone;
  Start().Sample(InKernel()).Sample(KnownBinary::Sample()).Task(2).Sample(kernel_thread);
  constexpr uint64_t kBoth = perf::kAttrExcludeCallchainUser | perf::kAttrExcludeCallchainKernel;

  const ConvertedView all = View();
  EXPECT_THAT(all.user_chains, ElementsAre(user_, user_, IsEmpty()));
  EXPECT_THAT(all.kernel_chains, ElementsAre(kernel_, IsEmpty(), kernel_));
  EXPECT_EQ(all.events[0].attr.flags & kBoth, 0);
  EXPECT_EQ(all.report.stops[Stop::kNoUserStack], 1);

  const ConvertedView user = View(sanitize::CallchainFilter::kUser);
  EXPECT_EQ(user.user_chains, all.user_chains);
  EXPECT_THAT(user.kernel_chains, ElementsAre(IsEmpty(), IsEmpty(), IsEmpty()));
  EXPECT_EQ(user.events[0].attr.flags & kBoth, perf::kAttrExcludeCallchainKernel);

  const ConvertedView kernel = View(sanitize::CallchainFilter::kKernel);
  EXPECT_EQ(kernel.kernel_chains, all.kernel_chains);
  EXPECT_THAT(kernel.user_chains, ElementsAre(IsEmpty(), IsEmpty(), IsEmpty()));
  EXPECT_EQ(kernel.events[0].attr.flags & kBoth, perf::kAttrExcludeCallchainUser);
}

TEST_F(Callchains, TheCopyOfTheAttrInEventDescMatchesTheAttr) {
  Start().Sample(InKernel());
  const ConvertedView view = View(sanitize::CallchainFilter::kUser);
  const size_t size = view.events[0].attr_size;
  const auto attr_at = Load<uint64_t>(AsBytes(view.bytes).data() + 24);
  EXPECT_EQ(view.features.at(perf::Feature::kEventDesc).substr(8, size),
            view.bytes.substr(attr_at, size));
}

TEST_F(Callchains, DwarfFramePointerAndLbrEventsShareARecording) {
  Start({{},
         {.sample_type = kFramePointerLayout},
         {.sample_type = kFramePointerLayout | perf::kSampleBranchStack,
          .flags = perf::kAttrSampleIdAll | perf::kAttrExcludeCallchainUser,
          .branch_sample_type = perf::kBranchCallStack | perf::kBranchHwIndex | 1},
         {.name = "dummy:u", .config = 9, .sample_type = kPlainLayout}});
  const Chain lbr = {user_[1], user_[0], 0, user_[2], user_[1], 0};
  builder_.Sample(KnownBinary::Sample());
  builder_.On(1).Sample({.ip = user_[0], .callchain = {perf::kContextUser, user_[0], user_[2]}});
  builder_.On(2).Sample(
      {.ip = user_[0], .callchain = {perf::kContextUser, user_[0]}, .branches = lbr});
  const ConvertedView view = View();
  EXPECT_THAT(view.user_chains,
              ElementsAre(user_, ElementsAre(user_[0], user_[2]), ElementsAre(user_[0])));
  EXPECT_EQ(view.samples[2].branches, lbr);
  EXPECT_THAT(view.events, SizeIs(4));
  // An LBR call stack is a user chain by another name.
  EXPECT_THAT(View(sanitize::CallchainFilter::kKernel).samples.at(2).branches, IsEmpty());
}

TEST_F(Callchains, AFramePointerChainIsCutBeforeAWordThatIsNoCode) {
  constexpr uint64_t kData = 0x5000'0000;
  Start({{.sample_type = kFramePointerLayout}}).Mmap("/data", kData, 0x1000, {.executable = false});
  for (const uint64_t word : {kData + 8, uint64_t{0x5345'4352'4554}, kernel_[0], uint64_t{-7ULL}}) {
    builder_.Sample(
        {.ip = user_[0], .callchain = {perf::kContextUser, user_[0], user_[1], word, user_[2]}});
  }
  const ConvertedView view = View();
  ASSERT_THAT(view.samples, SizeIs(4));
  for (const ViewSample& sample : view.samples) {
    EXPECT_THAT(sample.callchain, ElementsAre(perf::kContextUser, user_[0], user_[1]));
  }
}

TEST_F(Callchains, AStackWordThatLooksLikeAMarkerDoesNotUnlockTheWordsAfterIt) {
  Start({{.sample_type = kFramePointerLayout}});
  for (const uint64_t marker : {perf::kContextKernel, perf::kContextUser, perf::kContextGuestUser,
                                perf::kContextUserDeferred}) {
    builder_.Sample(
        {.ip = user_[0], .callchain = {perf::kContextUser, user_[0], marker, 0x5345'4352'4554}});
  }
  const ConvertedView view = View();
  ASSERT_THAT(view.samples, SizeIs(4));
  for (const ViewSample& sample : view.samples) {
    EXPECT_THAT(sample.callchain, ElementsAre(perf::kContextUser, user_[0]));
  }
}

TEST_F(Callchains, DeferredChainsAreJoinedToTheirSamples) {
  Start({{.sample_type = kFramePointerLayout,
          .flags = perf::kAttrSampleIdAll | perf::kAttrDeferCallchain | perf::kAttrDeferOutput}});
  const auto waiting_for = [&](uint64_t cookie) {
    SampleSpec sample = InKernel();
    sample.callchain.insert(sample.callchain.end(), {perf::kContextUserDeferred, cookie});
    return sample;
  };
  builder_.Sample(waiting_for(77)).Round().Sample(waiting_for(77)).Round().Round();
  builder_.Deferred(77, {user_[0], user_[1], 0x5345'4352'4554}).Sample(waiting_for(78));
  const ConvertedView view = View();
  const Chain joined = {user_[0], user_[1]};
  EXPECT_THAT(view.user_chains, ElementsAre(joined, joined, IsEmpty()));
  EXPECT_THAT(view.kernel_chains, ElementsAre(kernel_, kernel_, kernel_));
  EXPECT_EQ(view.Count(perf::RecordType::kCallchainDeferred), 0);
  EXPECT_FALSE(view.events[0].attr.Has(perf::kAttrDeferCallchain | perf::kAttrDeferOutput));
}

TEST_F(Callchains, ADeferredChainIsJoinedHoweverLongItsTaskSleeps) {
  Start({{.sample_type = kFramePointerLayout,
          .flags = perf::kAttrSampleIdAll | perf::kAttrDeferCallchain | perf::kAttrDeferOutput}});
  SampleSpec sample = InKernel();
  sample.callchain.insert(sample.callchain.end(), {perf::kContextUserDeferred, 77});
  builder_.Sample(sample).Task(1);
  for (int round = 0; round < 50'000; ++round) builder_.Switch(round % 2 == 0).Round();
  builder_.Task(kTestPid).Deferred(77, {user_[0], user_[1]});
  EXPECT_THAT(View().user_chains, ElementsAre(Chain{user_[0], user_[1]}));
}

TEST_F(Callchains, SimdRegistersDoNotDisturbTheFieldsBehindThem) {
  Start({{.sample_type = kDwarfLayout | perf::kSampleRegsIntr | perf::kSampleWeight |
                         perf::kSampleCodePageSize}});
  SampleSpec sample = KnownBinary::Sample();
  sample.simd = {1, 2, 3, 4};
  sample.weight = 55;
  sample.code_page_size = 4096;
  const ConvertedView view = ConvertOrDie(builder_.Sample(sample).Build({.attr_size = 176}));
  EXPECT_THAT(view.user_chains, ElementsAre(user_));
  EXPECT_EQ(view.samples[0].weight, 55);
  EXPECT_EQ(view.samples[0].code_page_size, 4096);
}

TEST_F(Callchains, AnEventThatCopiesStacksGainsACallchainField) {
  Start({{.sample_type = kDwarfLayout & ~perf::kSampleCallchain}}).Sample(KnownBinary::Sample());
  EXPECT_THAT(View().user_chains, ElementsAre(user_));
}

TEST_F(Callchains, AnUnknownArchitectureKeepsItsSamplesAndLosesItsStacks) {
  // There the pc is register 0.
  Start()
      .TextFeature(perf::Feature::kArch, "riscv64")
      .Sample({.ip = user_[0], .regs = {{0, user_[0]}}});
  const ConvertedView view = View();
  EXPECT_THAT(view.user_chains, ElementsAre(ElementsAre(user_[0])));
  EXPECT_EQ(view.report.stops[Stop::kUnsupportedArch], 1);
}

}  // namespace
}  // namespace unwindfs
