#include <gmock/gmock.h>

#include "tests/support/files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;

SampleSpec CallFromCode() {
  return {.ip = 0x1000, .callchain = {perf::kContextUser, 0x1000, 0x1800}};
}

TEST(Order, ADirectoryOfManyCompressedFilesIsSorted) {
  constexpr size_t kFiles = 200;
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  builder.Comm("app").Part(kFiles).At(1000).Mmap("/app", 0x1000, 0x1000);
  for (size_t part = 1; part <= kFiles; ++part) builder.Part(part).Sample(CallFromCode());
  const TempDir directory;
  builder.WriteDirectory(directory / "run", {.compression = Compression::kZstd});
  const ConvertedView view = ConvertPathOrDie(directory / "run");
  EXPECT_EQ(view.report.late_records, 0U);
  EXPECT_THAT(view.user_chains,
              testing::AllOf(testing::SizeIs(kFiles), testing::Each(ElementsAre(0x1000, 0x1800))));
}

TEST(Order, AnEventWithoutTimesLeavesTheOthersSorted) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  builder.Event({.name = "page-faults", .sample_type = kPlainLayout & ~perf::kSampleTime});
  builder.On(0).At(9000).Sample(CallFromCode()).On(1).Sample({.ip = 0x1000});
  builder.On(0).At(1000).Mmap("/app", 0x1000, 0x1000);
  EXPECT_THAT(ConvertOrDie(builder.Build()).user_chains,
              ElementsAre(ElementsAre(0x1000, 0x1800), ElementsAre()));
}

TEST(Order, ASavedPipeMayEndWithItsHeader) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout})
      .Mmap("/app", 0x1000, 0x1000)
      .Sample(CallFromCode());
  const std::string records = builder.RecordBytes();
  std::string raw = builder.Build({.pipe = true});
  raw.erase(raw.find(records), records.size());
  raw.insert(perf::kPipeHeaderSize, records);
  EXPECT_THAT(ConvertOrDie(raw).user_chains, ElementsAre(ElementsAre(0x1000, 0x1800)));
}

}  // namespace
}  // namespace unwindfs
