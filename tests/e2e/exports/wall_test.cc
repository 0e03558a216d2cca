// The metric wall, against a program that times itself.
#include <algorithm>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/mount.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

class WallTime : public Exports, public testing::WithParamInterface<const char*> {
 protected:
  // The weight of a thread's folded stacks that have the function, or with "all" of all of them.
  static double WeightOf(const std::string& folded, const std::string& thread,
                         const std::string& function) {
    double weight = 0;
    for (const std::string& line : SplitOn(folded)) {
      const std::vector<std::string> frames = SplitOn(line.substr(0, line.rfind(' ')), ';');
      if (frames[0] == thread && (function == "all" || std::ranges::count(frames, function) > 0)) {
        weight += std::stod(line.substr(line.rfind(' ')));
      }
    }
    return weight;
  }
};

TEST_P(WallTime, IsWhatTheProgramMeasured) {
  REQUIRE_PERF();
  REQUIRE_FUSE();
  const std::string own = RecordWaits(GetParam());
  REQUIRE(!own.empty(), std::string("the right to record ") + GetParam());
  ASSERT_EQ(SplitOn(own).size(), 7);
  RunOrDie("mkdir source && cp -p raw.data source");
  for (const std::string policy : {"standard", "anonymous"}) {
    const std::string wall = ExportedText("folded", "--event wall --policy " + policy);
    for (const std::string& line : SplitOn(own)) {
      const std::vector<std::string> words = SplitOn(line, ' ');
      EXPECT_NEAR(WeightOf(wall, words[0], words[1]) / std::stod(words[2]), 1,
                  words[1] == "all" ? 0.02 : 0.1)
          << line;
    }
    Export("pack", "pack.tar.zst", "--policy " + policy);
    EXPECT_EQ(RunOrDie(UnwindfsPath() + " convert pack.tar.zst --format folded --event wall -o -"),
              wall);
    const Mount mount(*this / "source", "policy=" + policy);
    const std::string events = mount / ".views/raw.data/events/";
    std::string switches = GetParam();
    std::ranges::replace(switches, '/', '_');
    EXPECT_THAT(SplitOn(RunOrDie("ls " + events)),
                testing::UnorderedElementsAre("cpu-clock_freq=999_", switches, "off-cpu", "wall"));
    EXPECT_EQ(ReadFile(events + "wall/stacks.folded"), wall);
    EXPECT_TRUE(ReadFile(events + "off-cpu/flamegraph.svg") ==
                ExportedText("flamegraph", "--event off-cpu --policy " + policy));
    EXPECT_THAT(ReadFile(events + switches + "/flamegraph.svg"), HasSubstr("switches, not time"));
    const std::string off_cpu = ReadFile(events + "off-cpu/stacks.folded");
    EXPECT_NEAR(WeightOf(off_cpu, "waiter", "[blocked]") / WeightOf(wall, "waiter", "all"), 1, 0.2);
    EXPECT_NEAR(WeightOf(wall, "worker", "work") - WeightOf(off_cpu, "worker", "work"), 2e8, 1e8);
  }
}

INSTANTIATE_TEST_SUITE_P(Recordings, WallTime,
                         testing::Values("context-switches/period=1/", "sched:sched_switch"));

}  // namespace
}  // namespace unwindfs
