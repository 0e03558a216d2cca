// Selections and comparisons of real recordings, judged by perf and pprof.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// Each function runs for its milliseconds of CPU time, however busy the machine is.
constexpr std::string_view kTwoBuildsProgram = R"(#include <ctime>
volatile long sink;
#ifdef MOVED
__attribute__((noinline)) void Added() { for (int i = 0; i < 99; ++i) sink = sink * 3; }
#endif
#define WORK(ms) for (clock_t end = clock() + ms * 1000; clock() < end;) \
  for (int i = 0; i < 100000; ++i) sink = sink + i
namespace shop {
__attribute__((noinline)) void Steady() { WORK(150); }
__attribute__((noinline)) void Render() { WORK(RENDER); sink = 1; }
}
int main() { shop::Steady(); shop::Render(); return 0; })";

class RealQueries : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void SetUp() override { REQUIRE_PERF(); }
  std::string Answer(const std::string& arguments) {
    return RunOrDie(Quote(UnwindfsPath()) + " " + arguments);
  }
  nlohmann::json Top(const std::string& arguments) {
    return nlohmann::json::parse(Answer("top --json " + arguments));
  }
  // The sum of the periods in the rows that perf shows.
  uint64_t PerfsTotal(const std::string& options) {
    return std::stoull(RunOrDie("perf report --stdio -q -g none --no-children -F period,comm " +
                                options + " | awk '{ sum += $1 } END { printf \"%.0f\", sum }'"));
  }
};

TEST_F(RealQueries, TotalsAreThoseOfPerfReport) {
  Compile("first");
  RunOrDie("cp first second");
  Record("raw.data", "sh -c './first 80; ./second 120'");
  // Half a microsecond after a sample, where no other is.
  const auto time_of = [this](int sample) {
    return std::stod(RunOrDie(
        fmt::format("perf script -i raw.data -G --ns -F time | sed -n '{}s/://p'", sample)));
  };
  const double first = time_of(1);
  const double from = time_of(40) + 5e-7;
  const double to = time_of(150) + 5e-7;
  const std::string range = fmt::format(" --from +{:.9f}s --to +{:.9f}s", from - first, to - first);
  const std::string perfs_range = fmt::format("-i raw.data --time {:.9f},{:.9f}", from, to);
  EXPECT_EQ(Top("raw.data" + range)["samples"], 110);
  EXPECT_EQ(Top("raw.data" + range)["total"], PerfsTotal(perfs_range));
  EXPECT_EQ(Top("raw.data --comm '^second$'")["total"], PerfsTotal("-i raw.data --comms second"));

  Answer("convert raw.data --comm second -o view.data" + range);
  EXPECT_EQ(PerfsTotal("-i view.data"), PerfsTotal(perfs_range + " --comms second"));
  EXPECT_THAT(RunOrDie("perf report -i view.data --stdio -q"), HasSubstr("middle"));
  EXPECT_EQ(ReadFile(*this / "view.data").find("first"), std::string::npos);
  Answer("audit view.data");
}

TEST_F(RealQueries, ASelectionAddsNoTimeThatItsThreadsDidNotSpend) {
  Compile("app");
  Record("raw.data", "sh -c './app 100; sleep 0.2'",
         "-e cpu-clock/period=1000000/ -e context-switches/period=1/ --switch-events --call-graph "
         "dwarf");
  const auto wall = [this](const std::string& arguments) -> uint64_t {
    return Top(arguments + " --event wall")["total"];
  };
  EXPECT_EQ(wall("raw.data --to +50ms") + wall("raw.data --from +50ms"), wall("raw.data"));
  Answer("convert raw.data --to +50ms -o early.data");
  EXPECT_LE(wall("early.data"), wall("raw.data --to +50ms"));
  Answer("convert raw.data --focus leaf -o leaf.data");
  EXPECT_THAT(Run(Quote(UnwindfsPath()) + " top leaf.data --event wall").err,
              HasSubstr("no switch records"));
}

TEST_F(RealQueries, AFunctionThatDoesTwiceTheWorkLeadsTheComparison) {
  REQUIRE_TOOL("go");
  Compile("old", kTwoBuildsProgram, "-O2 -g -DRENDER=150", "g++ -x c++");
  Compile("new", kTwoBuildsProgram, "-O2 -g -DRENDER=300 -DMOVED", "g++ -x c++");
  for (const auto& [name, build] :
       {std::pair("before", "old"), {"again", "old"}, {"after", "new"}}) {
    RunOrDie(fmt::format("mkdir {0}.d; cp {1} {0}.d/app", name, build));
    Record(name, fmt::format("{}.d/app", name), "-e cpu-clock -c 1000000 --call-graph dwarf");
    Answer(fmt::format("convert {0} -o {0}.pb.gz", name));
  }
  const nlohmann::json top = Top("after --base before");
  const nlohmann::json& leader = top["rows"][0];
  EXPECT_EQ(leader["name"], "shop::Render");
  EXPECT_EQ(leader["within_noise"], false);
  const nlohmann::json same = Top("again --base before");
  for (const nlohmann::json& row : same["rows"]) EXPECT_EQ(row["within_noise"], true) << row;
  EXPECT_THAT(Answer("top after --base before"),
              ContainsRegex("amounts.*FUNCTION\n[^\n~]*shop::Render\n"));
  Answer("convert after --base before -o change.svg");
  EXPECT_THAT(ReadFile(*this / "change.svg"), HasSubstr("shop::Render"));

  Answer("convert after --base before -o change.pb.gz");
  const auto pprofs_rows = [this](const std::string& arguments) {
    return RunOrDie("go tool pprof -top -unit=ns " + arguments + " | grep -E 'shop::|total$'");
  };
  const std::string theirs = pprofs_rows("-diff_base before.pb.gz after.pb.gz");
  EXPECT_EQ(pprofs_rows("change.pb.gz"), theirs);
  EXPECT_THAT(theirs, ContainsRegex(fmt::format(
                          "\n *{}ns [^\n]*shop::Render\n",
                          leader["self"].get<int64_t>() - leader["base_self"].get<int64_t>())));
  EXPECT_THAT(theirs, HasSubstr(fmt::format("of {}ns total", top["base_total"].get<int64_t>())));
}

}  // namespace
}  // namespace unwindfs
