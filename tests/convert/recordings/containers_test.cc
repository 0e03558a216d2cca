// The same records give the same samples in every container, finished or not.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <thread>

#include "convert/base/file_io.h"
#include "convert/export/formats.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

constexpr size_t kContainedSamples = 12;

class Containers : public testing::Test {
 protected:
  Containers() {
    builder_.Comm("app", true);
    binary_.MapInto(builder_);
    for (uint64_t i = 1; i <= kContainedSamples; ++i) {
      SampleSpec sample = KnownBinary::Sample(i * 0x0101'0101'0101);
      sample.period = i;
      builder_.Sample(sample);
      if (i % 5 == 0) builder_.Round();
    }
  }

  static void ExpectWhole(const ParsedView& view) {
    EXPECT_THAT(view.user_chains, SizeIs(kContainedSamples));
    EXPECT_THAT(view.user_chains, Each(KnownBinary::Chain()));
    EXPECT_EQ(
        view.Count(perf::RecordType::kCompressed) + view.Count(perf::RecordType::kCompressed2), 0);
    EXPECT_FALSE(view.features.contains(perf::Feature::kCompressed));
    EXPECT_FALSE(view.features.contains(perf::Feature::kDirFormat));
  }

  TempDir dir_;
  KnownBinary binary_{dir_ / "libknown.so"};
  RecordingBuilder builder_;
};

TEST_F(Containers, EveryFormAndAttrSizeGivesTheSameView) {
  const ConvertedView plain = ConvertOrDie(builder_.Build());
  ExpectWhole(plain);
  EXPECT_LE(plain.events.at(0).attr_size, 96);
  for (const bool pipe : {false, true}) {
    for (const auto compression : {Compression::kNone, Compression::kZstd, Compression::kZstd2}) {
      for (const uint32_t attr_size : {96, 104, 112, 120, 128, 136, 144, 176}) {
        SCOPED_TRACE(fmt::format("{} {} {}", pipe, static_cast<int>(compression), attr_size));
        const std::string raw = builder_.Build(
            {.pipe = pipe, .compression = compression, .chunk_size = 13, .attr_size = attr_size});
        EXPECT_TRUE(ConvertOrDie(raw).bytes == plain.bytes);
      }
    }
  }
}

TEST_F(Containers, TheShortestAttrsKeepTheirIds) {
  for (const uint32_t attr_size : {64, 72, 80}) {
    for (const bool pipe : {false, true}) {
      RecordingBuilder old;
      old.Event({.sample_type = kFramePointerLayout}).Event({.sample_type = kPlainLayout});
      old.On(1).Sample({.ip = 0x1100}).On(0).Sample({.ip = 0x1200});
      const ConvertedView view = ConvertOrDie(old.Build({.pipe = pipe, .attr_size = attr_size}));
      ASSERT_THAT(view.samples, SizeIs(2));
      EXPECT_EQ(view.samples[0].event, 1);
      EXPECT_THAT(view.events[1].ids, ElementsAre(RecordingBuilder::IdOf(1)));
      EXPECT_EQ(view.events[0].attr_size, 64);
    }
  }
}

TEST_F(Containers, ReadsARealPipeThatArrivesInSmallPieces) {
  const std::string raw = builder_.Build({.pipe = true, .compression = Compression::kZstd});
  const std::string fifo = dir_ / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  const std::jthread recorder([&] {
    const UniqueFd out(open(fifo.c_str(), O_WRONLY | O_CLOEXEC));
    for (size_t at = 0; at < raw.size(); at += 7) {
      EXPECT_TRUE(WriteAll(out.get(), AsBytes(raw.substr(at, 7))));
    }
  });
  ExpectWhole(ConvertPathOrDie(fifo));
}

TEST_F(Containers, WritesPipeModeThatConvertsToTheSameSamples) {
  const std::string bytes = ExportOf(ProfileOf(builder_.Build()), exports::kPipeView);
  const ParsedView piped = ParseView(bytes);
  EXPECT_TRUE(piped.is_pipe);
  ExpectWhole(piped);
  EXPECT_EQ(ConvertOrDie(bytes).samples, ConvertOrDie(builder_.Build()).samples);
}

TEST_F(Containers, MergesTheFilesOfADirectoryByTime) {
  RecordingBuilder threads;
  binary_.MapInto(threads);
  for (size_t i = 0; i < kContainedSamples; ++i) {
    SampleSpec sample = KnownBinary::Sample();
    sample.period = i;
    threads.Part(1 + i * 7 % 11).Sample(sample);
  }
  threads.Part(13);  // A thread that had nothing to write.
  for (const auto compression : {Compression::kNone, Compression::kZstd, Compression::kZstd2}) {
    threads.WriteDirectory(dir_ / "threads", {.compression = compression});
    const ConvertedView view = ConvertPathOrDie(dir_ / "threads");
    ExpectWhole(view);
    for (size_t i = 0; i < view.samples.size(); ++i) EXPECT_EQ(view.samples[i].period, i);
  }
}

TEST_F(Containers, SalvagesAKilledRecordingUpToItsLastWholeRecord) {
  EXPECT_FALSE(ConvertOrDie(builder_.Build()).report.salvaged);
  const std::string raw = builder_.Build({.unfinished = true});
  for (const size_t cut : {0, 1, 8, 100, 700}) {
    const ConvertedView view = ConvertOrDie(raw.substr(0, raw.size() - cut));
    EXPECT_TRUE(view.report.salvaged);
    EXPECT_THAT(view.user_chains, SizeIs(kContainedSamples - (cut > 0 ? 1 : 0)));
    EXPECT_THAT(view.user_chains, Each(KnownBinary::Chain()));
  }
}

TEST_F(Containers, SalvagesKilledPipesAndCompressedRecordingsAtEveryLength) {
  for (const ContainerSpec container :
       {ContainerSpec{.pipe = true},
        ContainerSpec{.pipe = true, .compression = Compression::kZstd2},
        ContainerSpec{.compression = Compression::kZstd, .unfinished = true}}) {
    const std::string raw = builder_.Build(container);
    size_t previous = kContainedSamples;
    for (size_t cut = 1; cut < 300; cut += 23) {
      const ConvertedView view = ConvertOrDie(raw.substr(0, raw.size() - cut));
      EXPECT_LT(view.samples.size(), kContainedSamples);
      EXPECT_LE(view.samples.size(), std::exchange(previous, view.samples.size()));
      EXPECT_THAT(view.user_chains, Each(KnownBinary::Chain()));
      EXPECT_TRUE(view.report.salvaged || cut > 1);
    }
    EXPECT_GE(previous, 5);
  }
}

TEST_F(Containers, ARecordingWithNoSamplesIsAnEmptyView) {
  const ConvertedView view = ConvertOrDie(RecordingBuilder().Round().Build());
  EXPECT_THAT(view.samples, SizeIs(0));
  EXPECT_THAT(ConvertOrDie(view.bytes).samples, SizeIs(0));
}

TEST_F(Containers, ReadsSamplesAndFeaturesPast4GiB) {
  // A hole in the file stands for hardware trace data.
  constexpr uint64_t kHole = 5ULL << 30;
  builder_.Record(perf::RecordType::kAuxtrace, Pack().Words({kHole, 0, 0, 0, 0}).str());
  const size_t before_hole = builder_.RecordBytes().size();
  builder_.Sample(KnownBinary::Sample()).TextFeature(perf::Feature::kCpuDesc, "far away");
  std::string raw = builder_.Build();
  const auto word_at = [&](size_t at) { return Load<uint64_t>(AsBytes(raw).data() + at); };
  const auto grow = [&](size_t at) { raw.replace(at, 8, Pack().U64(word_at(at) + kHole).str()); };
  const size_t hole_at = word_at(40) + before_hole;
  const size_t table = word_at(40) + word_at(48);
  for (size_t at = table, end = word_at(table); at < end; at += 16) grow(at);
  grow(48);

  const UniqueFd file(open((dir_ / "big.data").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  OrDie(WriteAll(file.get(), AsBytes(raw).first(hole_at)));
  OrDie(WriteAllAt(file.get(), AsBytes(raw).subspan(hole_at), hole_at + kHole));
  const ConvertedView view = ConvertPathOrDie(dir_ / "big.data");
  EXPECT_THAT(view.user_chains, SizeIs(kContainedSamples + 1));
  EXPECT_THAT(view.user_chains, Each(KnownBinary::Chain()));
  EXPECT_EQ(view.Text(perf::Feature::kCpuDesc), "far away");
  EXPECT_GT(view.report.recording_bytes, kHole);
}

}  // namespace
}  // namespace unwindfs
