#include "convert/pipeline/held_command.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

TEST(HeldCommand, TheRecordersProcessesHaveNoSamplesUntilItIsReleased) {
  constexpr uint32_t kRecorder = 10;
  constexpr uint32_t kInherited = 11;
  constexpr uint32_t kHeld = 12;
  constexpr uint32_t kWorker = 13;
  constexpr uint32_t kStranger = 20;
  for (const bool runs_a_command : {true, false}) {
    RecordingBuilder builder;
    builder.Task(kRecorder).At(0).Fork(kInherited).At(0).Fork(kHeld).At(0).Fork(kWorker);
    builder.Task(kHeld).At(0).Comm(pipeline::kHeldCommandName).At(1000);
    const auto sample_all = [&builder] {
      for (const uint32_t pid : {kRecorder, kInherited, kWorker, kStranger})
        builder.Task(pid).Sample({});
    };
    sample_all();
    builder.Task(kHeld).Sample({});
    runs_a_command ? builder.Comm("app", true) : builder.Exit();
    sample_all();
    std::vector<uint32_t> pids;
    for (const ViewSample& sample : ParseView(ProfileOf(builder.Build())).samples) {
      pids.push_back(sample.pid);
    }
    EXPECT_THAT(pids, testing::ElementsAre(kInherited, kStranger, kRecorder, kInherited, kWorker,
                                           kStranger));
  }
}

}  // namespace
}  // namespace unwindfs
