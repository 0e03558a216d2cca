// A step out of JIT code that the sample does not prove.
#include <gmock/gmock.h>

#include <string>

#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

TEST(InferredStep, IsMarkedOnceWhetherTheChainIsStitchedOrRebuilt) {
  // The leaf has just pushed its caller's frame pointer. The last sample's copy ends early.
  SampleSpec sample{.ip = 0x1101,
                    .fp = kTestSp + 16,
                    .stack = {kTestSp + 16, 0x1201, kTestSp + 32, 0x1301, 0, 0x1401}};
  RecordingBuilder builder;
  builder.Mmap("//anon", 0x1000, 0x1000);
  for (int count = 0; count < 20; ++count) builder.Sample(sample);
  sample.stack.resize(4);
  const std::string raw = builder.Sample(sample).Build();

  pipeline::ConvertOptions options{.view = {.stitch = sanitize::StitchMode::kOn}};
  const ConvertedView view = ConvertOrDie(raw, options);
  EXPECT_EQ(view.report.stitched.samples, 1);
  EXPECT_EQ(view.report.inferred_jit_steps, 21);
  for (const ViewSample& each : view.samples) {
    EXPECT_THAT(each.callchain, testing::ElementsAre(perf::kContextUser, 0x1101, perf::kContextUser,
                                                     0x1200, 0x1300, 0x1400));
  }
  options.stored = &view.unwinding;
  const ConvertedView rebuilt = ConvertOrDie(raw, options);
  EXPECT_EQ(rebuilt.bytes, view.bytes);
  EXPECT_EQ(rebuilt.report.inferred_jit_steps, 21);
}

}  // namespace
}  // namespace unwindfs
