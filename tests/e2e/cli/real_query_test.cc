// Selections and comparisons of real programs in built recordings, judged by perf and pprof.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <linux/perf_event.h>

#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/built_program.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr std::string_view kTwoBuildsProgram = R"(volatile long sink;
#ifdef MOVED
__attribute__((noinline)) void Added() { for (int i = 0; i < 99; ++i) sink = sink * 3; }
#endif
namespace shop {
__attribute__((noinline)) void Steady() { sink = sink + 2; }
__attribute__((noinline)) void Render() { sink = sink + 3; }
}
int main() { shop::Steady(); shop::Render(); return 0; })";

constexpr uint64_t kMillisecondNs = 1'000'000;

// One for each millisecond from `from_ms` on, which counts from 1 s.
void AddSamples(RecordingBuilder& builder, const BuiltProgram& program,
                const std::vector<std::string>& functions, uint64_t from_ms, uint64_t count) {
  for (uint64_t ms = from_ms; ms < from_ms + count; ++ms) {
    builder.At((1000 + ms) * kMillisecondNs).Sample(program.SampleIn(functions, kMillisecondNs));
  }
}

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
  const BuiltProgram first(Compile("first"));
  const BuiltProgram second(Compile("second", kChainProgram, "-O1"));
  RecordingBuilder builder;
  first.Exec(builder.Event({.sample_type = kFramePointerLayout}), "first");
  AddSamples(builder, first, {"leaf", "middle", "main"}, 1, 80);
  second.Exec(builder.Task(kTestPid + 1), "second");
  AddSamples(builder, second, {"leaf", "middle", "main"}, 81, 120);
  WriteFile(*this / "raw.data", builder.Build());
  const std::string range = " --from +39.5ms --to +149.5ms";
  const std::string perfs_range = "-i raw.data --time 1.0405,1.1505";
  EXPECT_EQ(Top("raw.data" + range)["samples"], 110);
  EXPECT_EQ(Top("raw.data" + range)["total"], PerfsTotal(perfs_range));
  EXPECT_EQ(Top("raw.data --comm '^second$'")["total"], PerfsTotal("-i raw.data --comms second"));

  Answer("convert raw.data --comm second -o view.data" + range);
  EXPECT_EQ(PerfsTotal("-i view.data"), 70 * kMillisecondNs);
  EXPECT_EQ(PerfsTotal(perfs_range + " --comms second"), 70 * kMillisecondNs);
  EXPECT_THAT(RunOrDie("perf report -i view.data --stdio -q"), HasSubstr("middle"));
  EXPECT_EQ(ReadFile(*this / "view.data").find("first"), std::string::npos);
  Answer("audit view.data");
}

TEST_F(RealQueries, ASelectionAddsNoTimeThatItsThreadsDidNotSpend) {
  const BuiltProgram app(Compile("app"));
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  builder.Event({.name = "context-switches",
                 .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                 .sample_type = kFramePointerLayout});
  app.Exec(builder.On(0), "app");
  AddSamples(builder, app, {"leaf", "main"}, 1, 30);
  builder.On(1).At(1030 * kMillisecondNs).Sample(app.SampleIn({"outer", "main"}, 1));
  builder.On(0).At(1030 * kMillisecondNs).Switch(true).At(1230 * kMillisecondNs).Switch(false);
  WriteFile(*this / "raw.data", builder.Build());
  const auto wall = [this](const std::string& arguments) -> uint64_t {
    return Top(arguments + " --event wall")["total"];
  };
  EXPECT_EQ(wall("raw.data --to +50ms"), 51 * kMillisecondNs);
  EXPECT_EQ(wall("raw.data --from +50ms"), 179 * kMillisecondNs);
  EXPECT_EQ(wall("raw.data"), 230 * kMillisecondNs);
  Answer("convert raw.data --to +50ms -o early.data");
  EXPECT_EQ(wall("early.data"), 51 * kMillisecondNs);
  Answer("convert raw.data --from +50ms --to +100ms -o a.data");
  Answer("convert raw.data --from +100ms -o b.data");
  EXPECT_EQ(wall("a.data"), 50 * kMillisecondNs);
  EXPECT_EQ(wall("a.data b.data early.data"), 230 * kMillisecondNs);
  Answer("convert raw.data --focus leaf -o leaf.data");
  EXPECT_EQ(wall("leaf.data"), 30 * kMillisecondNs);
}

TEST_F(RealQueries, AFunctionThatDoesTwiceTheWorkLeadsTheComparison) {
  REQUIRE_TOOL("go");
  RunOrDie("mkdir old new");
  const BuiltProgram old_build(Compile("old/app", kTwoBuildsProgram, "-O2 -g", "g++ -x c++"));
  const BuiltProgram new_build(
      Compile("new/app", kTwoBuildsProgram, "-O2 -g -DMOVED", "g++ -x c++"));
  for (const auto& [name, build, renders] : {std::tuple("before", &old_build, 150),
                                             {"again", &old_build, 160},
                                             {"after", &new_build, 300}}) {
    RecordingBuilder builder;
    build->Exec(builder.Event({.sample_type = kFramePointerLayout}), "app");
    AddSamples(builder, *build, {"shop::Steady", "main"}, 1, 150);
    AddSamples(builder, *build, {"shop::Render", "main"}, 151, renders);
    WriteFile(*this / name, builder.Build());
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
