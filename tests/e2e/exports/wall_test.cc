// The metric wall, on a real program and on a built recording.
#include <linux/perf_event.h>

#include <algorithm>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/built_program.h"
#include "tests/support/mount.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

class WallTime : public Exports, public testing::WithParamInterface<const char*> {
 protected:
  // The weight of a thread's folded stacks that have the function.
  static double WeightOf(const std::string& folded, const std::string& thread,
                         const std::string& function) {
    double weight = 0;
    for (const std::string& line : SplitOn(folded)) {
      const std::vector<std::string> frames = SplitOn(line.substr(0, line.rfind(' ')), ';');
      if (frames[0] == thread && std::ranges::count(frames, function) > 0) {
        weight += std::stod(line.substr(line.rfind(' ')));
      }
    }
    return weight;
  }
};

// How long the machine keeps a thread waiting only adds to these.
TEST_P(WallTime, HasTheSleepsAndTheWorkOfARealProgram) {
  REQUIRE_PERF();
  REQUIRE(!RecordWaits(GetParam()).empty(), std::string("the right to record ") + GetParam());
  const std::string wall = ExportedText("folded", "--event wall");
  const std::string off_cpu = ExportedText("folded", "--event off-cpu");
  EXPECT_GT(WeightOf(off_cpu, "holder", "sleep_once"), 590e6);
  EXPECT_GT(WeightOf(off_cpu, "worker", "nap_often"), 70e6);
  EXPECT_GT(WeightOf(off_cpu, "waiter", "wait_for_lock"), 0);
  EXPECT_GT(WeightOf(wall, "worker", "work") - WeightOf(off_cpu, "worker", "work"), 100e6);
}

using BuiltWallTime = Exports;

TEST_F(BuiltWallTime, IsTheSameFromARecordingItsPackAndTheMount) {
  REQUIRE_TOOL("gcc");
  REQUIRE_FUSE();
  const BuiltProgram program(Compile("app"));
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  builder.Event({.name = "context-switches/period=1/",
                 .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                 .sample_type = kFramePointerLayout});
  const auto at = [&builder](uint64_t ms, size_t event = 0) -> RecordingBuilder& {
    return builder.On(event).At((1000 + ms) * 1'000'000);
  };
  program.Exec(at(0), "app");
  for (uint64_t ms = 1; ms <= 20; ++ms)
    at(ms).Sample(program.SampleIn({"leaf", "main"}, 1'000'000));
  at(20, 1).Sample(program.SampleIn({"middle", "main"}, 1));
  at(20).Switch(true);
  at(620).Switch(false);
  WriteFile(*this / "raw.data", builder.Build());
  RunOrDie("mkdir source && cp -p raw.data source");

  const std::string off_cpu = "app;main;middle;[blocked] 600000000\n";
  const std::string wall = "app;main;leaf 20000000\n" + off_cpu;
  for (const std::string policy : {"standard", "anonymous"}) {
    EXPECT_EQ(ExportedText("folded", "--event wall --policy " + policy), wall);
    Export("pack", "pack.tar.zst", "--policy " + policy);
    EXPECT_EQ(RunOrDie(UnwindfsPath() + " convert pack.tar.zst --format folded --event wall -o -"),
              wall);
    const Mount mount(*this / "source", "policy=" + policy);
    const std::string events = mount / ".views/raw.data/events/";
    const std::string switches = "context-switches_period=1_";
    EXPECT_THAT(SplitOn(RunOrDie("ls " + events)),
                testing::UnorderedElementsAre("cpu-clock", switches, "off-cpu", "wall"));
    EXPECT_EQ(ReadFile(events + "wall/stacks.folded"), wall);
    EXPECT_EQ(ReadFile(events + "off-cpu/stacks.folded"), off_cpu);
    EXPECT_TRUE(ReadFile(events + "off-cpu/flamegraph.svg") ==
                ExportedText("flamegraph", "--event off-cpu --policy " + policy));
    EXPECT_THAT(ReadFile(events + switches + "/flamegraph.svg"), HasSubstr("switches, not time"));
  }
}

INSTANTIATE_TEST_SUITE_P(Recordings, WallTime,
                         testing::Values("context-switches/period=1/", "sched:sched_switch"));

}  // namespace
}  // namespace unwindfs
