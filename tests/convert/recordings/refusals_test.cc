// What is refused, what is dropped and counted, and the stated limits.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include "convert/perfdata/limits.h"
#include "tests/support/files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/shell.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

RecordingBuilder OneSample(const EventSpec& event = {}) {
  RecordingBuilder builder;
  builder.Event(event).Comm("app").Mmap("/gone", 0x1000, 0x2000).Sample({.ip = 0x1100});
  return builder;
}

uint64_t HeaderWord(const std::string& raw, size_t at) {
  return Load<uint64_t>(AsBytes(raw).data() + at);
}

std::string Overwritten(std::string raw, size_t at, const Pack& bytes) {
  return raw.replace(at, bytes.size(), bytes.str());
}

auto NamesLimit(const perf::Limit& limit) {
  return HasSubstr(fmt::format("limit of {} {}", limit.most, limit.what));
}

TEST(Refusals, NameTheFormatThatIsNotSupported) {
  const std::string raw = OneSample().Build();
  EXPECT_THAT(RefusalOf("2ELIFREP" + raw.substr(8)), HasSubstr("byte order"));
  EXPECT_THAT(RefusalOf("PERFFILE" + raw.substr(8)), HasSubstr("PERFFILE"));
  EXPECT_THAT(RefusalOf("#!/bin/sh\necho hello\n"), HasSubstr("not a perf recording"));
  EXPECT_THAT(RefusalOf(""), HasSubstr("empty"));
  EXPECT_THAT(RefusalOf(OneSample().RawFeature(perf::Feature::kStat, "").Build()),
              HasSubstr("perf stat"));
}

TEST(Refusals, NameAnUnknownBitOfTheLayout) {
  for (const bool pipe : {false, true}) {
    const auto refusal = [&](const EventSpec& event) {
      return RefusalOf(OneSample(event).Build({.pipe = pipe}));
    };
    EXPECT_THAT(refusal({.sample_type = kDwarfLayout | 1ULL << 25}),
                HasSubstr("bit 25 of sample_type"));
    EXPECT_THAT(refusal({.sample_type = kDwarfLayout | perf::kSampleRead, .read_format = 1 << 9}),
                HasSubstr("bit 9 of read_format"));
    EXPECT_THAT(refusal({.sample_type = kDwarfLayout | perf::kSampleBranchStack,
                         .branch_sample_type = 1ULL << 40}),
                HasSubstr("bit 40 of branch_sample_type"));
  }
}

TEST(Refusals, EventsThatCannotBeToldApart) {
  RecordingBuilder builder;
  builder.Event({.sample_type = perf::kSampleIp})
      .Event({.sample_type = perf::kSampleTid})
      .Sample({});
  EXPECT_THAT(RefusalOf(builder.Build()), HasSubstr("no id"));
}

TEST(Refusals, TheMainFileOfADirectoryWithoutItsParts) {
  const TempDir dir;
  OneSample().Part(1).Sample({.ip = 0x1100}).WriteDirectory(dir / "threads");
  EXPECT_THAT(RefusalOf(ReadFile(dir / "threads/data")), HasSubstr("give the directory"));
}

TEST(Refusals, AFinishedFileThatEndsEarlyAtAnyLength) {
  const std::string raw = OneSample().Build();
  for (size_t size = 1; size < raw.size(); size += 3) {
    ASSERT_THAT(RefusalOf(raw.substr(0, size)), HasSubstr(" at 0x")) << size;
  }
}

TEST(Refusals, GiveTheOffsetOfADamagedRecordAndQuoteNothingFromIt) {
  RecordingBuilder builder = OneSample();
  const size_t before = builder.RecordBytes().size();
  const std::string raw = builder.Sample({.ip = 0x1100, .stack_tail = "SECRET"}).Build();
  const size_t sample = HeaderWord(raw, 40) + before;
  EXPECT_THAT(RefusalOf(Overwritten(raw, sample + 6, Pack().U16(4))),
              HasSubstr(fmt::format("at {:#x}", sample)));
  // The length of the callchain, and dyn_size.
  for (const size_t at : {sample + 48, HeaderWord(raw, 40) + HeaderWord(raw, 48) - 8}) {
    EXPECT_THAT(RefusalOf(Overwritten(raw, at, Pack().U64(1ULL << 61))),
                AllOf(HasSubstr(" at 0x"), Not(HasSubstr("SECRET"))));
  }
}

TEST(Refusals, CompressedDataThatIsNotZstd) {
  EXPECT_THAT(RefusalOf(OneSample().Record(perf::RecordType::kCompressed, "not zstd").Build()),
              HasSubstr("compressed record at 0x"));
}

TEST(Unknowns, RecordsAndFeaturesAreDroppedAndCounted) {
  RecordingBuilder builder = OneSample();
  builder.Record(static_cast<perf::RecordType>(40), "SECRET")
      .Record(static_cast<perf::RecordType>(200), "SECRET");
  builder.RawFeature(static_cast<perf::Feature>(33), "SECRET")
      .RawFeature(static_cast<perf::Feature>(255), "SECRET");
  for (const bool pipe : {false, true}) {
    ConvertedView view = ConvertOrDie(builder.Build({.pipe = pipe}));
    EXPECT_THAT(view.samples, SizeIs(1));
    EXPECT_THAT(view.bytes, Not(HasSubstr("SECRET")));
    EXPECT_EQ(view.report.removed["unknown_records"], 2);
    EXPECT_EQ(view.report.removed["unknown_features"], 2);
  }
}

TEST(Limits, OnEvents) {
  RecordingBuilder builder;
  for (uint64_t i = 0; i < perf::kEventLimit.most; ++i)
    builder.Event({.sample_type = kPlainLayout});
  builder.WithoutFeature(perf::Feature::kEventDesc).On(perf::kEventLimit.most - 1).Sample({});
  EXPECT_EQ(ConvertOrDie(builder.Build()).samples.at(0).event, perf::kEventLimit.most - 1);
  builder.Event({.sample_type = kPlainLayout});
  EXPECT_THAT(RefusalOf(builder.Build()), NamesLimit(perf::kEventLimit));
}

TEST(Limits, OnIdsAndTheSizeOfAnAttr) {
  const std::string raw = OneSample().Build();
  const size_t size_of_ids = HeaderWord(raw, 40) - 8;
  EXPECT_THAT(RefusalOf(Overwritten(raw, size_of_ids, Pack().U64(8 * (perf::kIdLimit.most + 1)))),
              NamesLimit(perf::kIdLimit));
  const auto most = static_cast<uint32_t>(perf::kAttrSizeLimit.most);
  for (const bool pipe : {false, true}) {
    EXPECT_EQ(RefusalOf(OneSample().Build({.pipe = pipe, .attr_size = most})), "");
    EXPECT_THAT(RefusalOf(OneSample().Build({.pipe = pipe, .attr_size = most + 8})),
                NamesLimit(perf::kAttrSizeLimit));
  }
}

TEST(Limits, OnFeatures) {
  RecordingBuilder many = OneSample();
  for (uint32_t i = 0; i < perf::kFeatureLimit.most; ++i)
    many.RawFeature(perf::Feature{100 + i}, "x");
  EXPECT_THAT(RefusalOf(many.Build({.pipe = true})), NamesLimit(perf::kFeatureLimit));

  RecordingBuilder large;
  large.Record(perf::RecordType::kTracingData, Pack().U32(perf::kFeatureSizeLimit.most + 1).str());
  EXPECT_THAT(RefusalOf(large.Build({.pipe = true})), NamesLimit(perf::kFeatureSizeLimit));
}

TEST(Limits, OnBuildIds) {
  const std::string entry =
      Pack().U32(0).U16(2).U16(40).U32(perf::kNoPid).Fill(24, "i").Text("abc").U8(0).str();
  std::string table;
  for (uint64_t i = 0; i <= perf::kBuildIdLimit.most; ++i) table += entry;
  EXPECT_THAT(RefusalOf(OneSample().RawFeature(perf::Feature::kBuildId, table).Build()),
              NamesLimit(perf::kBuildIdLimit));
}

TEST(Limits, OnTheFilesOfADirectory) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  REQUIRE(descriptors.rlim_max > perf::kPartLimit.most + 100, "more open files");
  setrlimit(RLIMIT_NOFILE, &descriptors);
  const TempDir dir;
  OneSample().Part(perf::kPartLimit.most + 1).WriteDirectory(dir / "threads");
  const Result<ConvertedView> view = TryConvertPath(dir / "threads");
  ASSERT_FALSE(view);
  EXPECT_THAT(view.error().message, NamesLimit(perf::kPartLimit));
}

TEST(Limits, OnTheMappingsOfAProcess) {
  RecordingBuilder builder = OneSample();
  for (uint64_t i = 0; i < perf::kMappingLimit.most; ++i)
    builder.Mmap("/a", 0x10000 + i * 0x2000, 0x1000);
  EXPECT_THAT(RefusalOf(builder.Build()), NamesLimit(perf::kMappingLimit));
}

TEST(Limits, OnDecompressionLeaveRoomForSamplesThatAreAllTheSame) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kDwarfLayout & ~perf::kSampleTime, .stack_size = 65000});
  const size_t count = perf::kFreeExpansionBytes / 65000 + 100;
  for (size_t i = 0; i < count; ++i) builder.Sample({.ip = 0x1100});
  const std::string raw = builder.Build({.compression = Compression::kZstd, .chunk_size = 60000});
  EXPECT_LT(raw.size(), perf::kFreeExpansionBytes / 4000);
  EXPECT_THAT(ConvertOrDie(raw).samples, SizeIs(count));
}

TEST(Limits, OnDecompression) {
  // A zstd frame of blocks that each say "128 KiB of this byte". Read as records, those are of an
  // unknown type and of 0x7878 bytes.
  Pack frame;
  frame.U32(0xfd2f'b528).U8(0).U8(7 << 3).U16(0).U8(0).U16(0).U8(0);
  for (size_t i = 0; i < 4 * perf::kFreeExpansionBytes >> 17; ++i)
    frame.U32(0x78U << 24 | 1U << 20 | 2);
  EXPECT_THAT(RefusalOf(OneSample().Record(perf::RecordType::kCompressed, frame.str()).Build()),
              NamesLimit(perf::kExpansionLimit));
}

}  // namespace
}  // namespace unwindfs
