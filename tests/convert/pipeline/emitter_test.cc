#include <gmock/gmock.h>

#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

TEST(Emitter, TheReportNamesTheMachineOnlyIfTheHeaderHasAName) {
  RecordingBuilder builder;
  builder.Sample({.ip = 0x1000});
  EXPECT_EQ(ConvertOrDie(builder.Build()).report.arch, "x86_64");
  builder.TextFeature(perf::Feature::kArch, "x86_6~4");
  EXPECT_EQ(ConvertOrDie(builder.Build()).report.arch, "unknown");
}

}  // namespace
}  // namespace unwindfs
