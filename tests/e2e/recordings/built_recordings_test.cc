// Recordings that need other hardware or a newer perf, built here and read back by perf.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <fstream>

#include "tests/support/known_binary.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

class BuiltRecording : public testing::Test {
 protected:
  static constexpr uint64_t kSecretWord = 0x2154'4552'4345'5321;  // "!SECRET!"

  void SetUp() override { REQUIRE_TOOL("perf"); }

  RecordingBuilder& Start(const EventSpec& event = {}) {
    binary_.MapInto(builder_.Event(event).KernelMmap().Comm("app"));
    return builder_;
  }

  void ExpectChains(size_t count) const {
    box_.RunOrDie(
        fmt::format("grep -rq SECRET raw.data && {0} convert raw.data -o view.data && "
                    "{0} audit view.data",
                    UnwindfsPath()));
    EXPECT_EQ(box_.CountSamples("view.data"), count);
    const std::vector<ScriptSample> samples = box_.Script("view.data");
    EXPECT_EQ(samples.size(), count);
    for (const ScriptSample& sample : samples) {
      EXPECT_EQ(sample.UserChain(), "root;outer;middle;leaf");
    }
    EXPECT_THAT(ReadFile(box_ / "view.data"), Not(HasSubstr("SECRET")));
  }

  void ExpectChains(size_t count, const ContainerSpec& container) const {
    WriteFile(box_ / "raw.data", builder_.Build(container));
    ExpectChains(count);
  }

  PerfSandbox box_;
  KnownBinary binary_{box_ / "libknown.so"};
  RecordingBuilder builder_;
  SampleSpec sample_ = KnownBinary::Sample(kSecretWord);
};

TEST_F(BuiltRecording, FromTheNewestPerf) {
  sample_.simd = {kSecretWord, kSecretWord};
  Start({.sample_type = kDwarfLayout | perf::kSampleRegsIntr}).Sample(sample_).Sample(sample_);
  builder_.Record(perf::RecordType::kBpfMetadata, "SECRET");
  for (uint32_t feature = 32; feature <= 36; ++feature) {
    builder_.RawFeature(static_cast<perf::Feature>(feature), "SECRET!!");
  }
  for (const bool pipe : {false, true}) {
    ExpectChains(2, {.pipe = pipe, .compression = Compression::kZstd2, .attr_size = 176});
  }
}

TEST_F(BuiltRecording, FromTheFirstPerfThatCopiedStacks) {
  builder_.Event({.sample_type = kDwarfLayout & ~perf::kSampleIdentifier}).Comm("app");
  builder_.Mmap(binary_.path(), KnownBinary::kBase, KnownBinary::kLength,
                {.pgoff = 0x1000, .type = perf::RecordType::kMmap});
  builder_.ListBuildId(binary_.path(), KnownBinary::kBuildId).Sample(sample_);
  ExpectChains(1, {.attr_size = 96});
}

TEST_F(BuiltRecording, WithBranchStacks) {
  sample_.branches = {KnownBinary::kBase + 0x11b, KnownBinary::kBase, 2};
  Start({.sample_type = kDwarfLayout | perf::kSampleBranchStack | perf::kSampleWeightStruct,
         .branch_sample_type = 8 | perf::kBranchHwIndex})
      .Sample(sample_);
  ExpectChains(1, {});
  EXPECT_THAT(box_.RunOrDie("perf script -F brstacksym -i view.data"),
              HasSubstr("middle+0x1b/leaf+0x0/P"));
}

TEST_F(BuiltRecording, WithDeferredCallchains) {
  Start({.sample_type = kFramePointerLayout,
         .flags = perf::kAttrSampleIdAll | perf::kAttrDeferCallchain | perf::kAttrDeferOutput});
  std::vector<uint64_t> frames = KnownBinary::Chain();
  frames.push_back(kSecretWord);
  builder_.Sample(
      {.ip = kTestKernelBase,
       .mode = perf::CpuMode::kKernel,
       .callchain = {perf::kContextKernel, kTestKernelBase, perf::kContextUserDeferred, 9}});
  builder_.Deferred(9, frames);
  ExpectChains(1, {.attr_size = 144});
}

TEST_F(BuiltRecording, WithHardwareTraceAndTextPokes) {
  sample_.aux = "SECRET";
  Start({.sample_type = kDwarfLayout | perf::kSampleAux}).Auxtrace("SECRET").Sample(sample_);
  builder_.TextPoke(kTestKernelBase, "SECRET", "SECRET");
  ExpectChains(1, {});
  ExpectChains(1, {.pipe = true});
}

TEST_F(BuiltRecording, WithAKcore) {
  WriteFile(box_ / "raw.data/data", Start().Sample(sample_).Build());
  WriteFile(box_ / "raw.data/kcore_dir/kcore", "SECRET");
  WriteFile(box_ / "raw.data/kcore_dir/kallsyms", "ffffffff9a400000 T SECRET_symbol\n");
  ExpectChains(1);
}

TEST_F(BuiltRecording, ThatWasKilledBeforeItsTracepointFormatsWereWritten) {
  sample_.raw = Pack().U32(7).U32(kTestPid).Text("SECRET").str();
  Start(
      {.type = perf::kTypeTracepoint, .config = 7, .sample_type = kDwarfLayout | perf::kSampleRaw})
      .Sample(sample_);
  ExpectChains(1, {.unfinished = true});
  EXPECT_THAT(box_.RunOrDie("perf script -F event,trace -i view.data"),
              HasSubstr("unknown:tracepoint_7: [format not recorded]"));
}

TEST_F(BuiltRecording, ThatIsStillGrowingGivesASnapshotAndThenAFreshView) {
  REQUIRE_FUSE();
  const std::string raw = Start().Sample(sample_).Sample(sample_).Build({.unfinished = true});
  const std::string path = box_ / "source/live.data";
  WriteFile(path, raw.substr(0, raw.size() - 100));
  const Mount mount(box_ / "source");
  const auto samples = [&] { return ParseView(ReadFile(mount / "live.data")).samples.size(); };
  EXPECT_EQ(samples(), 1);
  EXPECT_THAT(ReadFile(mount / ".views/live.data/report.json"),
              testing::ContainsRegex("\"salvaged\": ?true"));

  std::ofstream(path, std::ios::app) << raw.substr(raw.size() - 100);
  EXPECT_TRUE(Eventually([&] { return samples() == 2; }));
}

}  // namespace
}  // namespace unwindfs
