// The exports for the Firefox Profiler, speedscope and Go's compiler, opened in those programs.
#include <nlohmann/json.hpp>
#include <span>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Viewers : public Exports {
 protected:
  // The weight in the folded stacks of each function that is their innermost frame.
  std::map<std::string, double> SelfWeights(const std::string& options) {
    std::map<std::string, double> weights;
    for (const std::string& line : SplitOn(ExportedText("folded", options))) {
      const size_t space = line.rfind(' ');
      weights[SplitOn(line.substr(0, space), ';').back()] += std::stod(line.substr(space));
    }
    return weights;
  }

  // What Mozilla's profiler-cli answers to each command.
  std::vector<nlohmann::json> AskFirefoxProfiler(const std::string& file,
                                                 const std::vector<std::string>& commands) {
    // `load` gives its daemon half a second to start, and fails while a slower one carries on.
    std::string script = fmt::format(
        "set -e; export PATH={}:$PATH PROFILER_CLI_SESSION_DIR=$PWD/s; "
        "trap 'profiler-cli stop >&2' EXIT; profiler-cli load {} >&2 || "
        "timeout 60 sh -c 'until profiler-cli profile info; do sleep 0.2; done' >&2; ",
        Quote(ExtraToolBin("viewers")), file);
    for (const std::string& command : commands) {
      script += fmt::format("profiler-cli {} --json | tr -d '\\n'; echo; ", command);
    }
    std::vector<nlohmann::json> answers;
    for (const std::string& line : SplitOn(RunOrDie(script))) {
      answers.push_back(nlohmann::json::parse(line));
    }
    return answers;
  }

  // speedscope is a web page. It imports the file, and is asked to save it in its own format.
  nlohmann::json ImportInSpeedscope(const std::string& file) {
    WriteFile(*this / "load.js", fmt::format(R"js(speedscope.loadFileFromBase64("{}", "{}");
      URL.createObjectURL = blob => {{ blob.text().then(text => document.body.replaceChildren("\nSAVED " + text + "\n")); return "#"; }};
      HTMLAnchorElement.prototype.click = () => {{}};
      setInterval(() => dispatchEvent(new KeyboardEvent("keydown", {{key: "s", ctrlKey: true}})), 200);)js",
                                             file, RunOrDie("base64 -w0 " + file)));
    return nlohmann::json::parse(RunOrDie(
        Chromium(fmt::format("file://{}/../lib/node_modules/speedscope/dist/release/index.html"
                             "#localProfilePath={}",
                             ExtraToolBin("viewers"), *this / "load.js"),
                 "--virtual-time-budget=20000 --enable-unsafe-swiftshader") +
        " | sed -n 's/&lt;/</g; s/&gt;/>/g; s/^SAVED //p'"));
  }
};

TEST_F(Viewers, FirefoxProfilerShowsEachThreadsWallTime) {
  REQUIRE_PERF();
  REQUIRE_EXTRA_TOOL("viewers");
  REQUIRE(!RecordWaits("context-switches/period=1/").empty(), "the right to record switches");
  const std::map<std::string, double> expected = SelfWeights("--event wall");
  std::vector<std::string> commands = {"profile meta", "thread list",
                                       "thread samples --thread t-3"};
  for (int thread = 0; thread < 4; ++thread) {
    commands.push_back(fmt::format("thread functions --limit 10000 --thread t-{}", thread));
  }
  const auto answers = AskFirefoxProfiler(Export("firefox", "firefox.json.gz"), commands);
  EXPECT_EQ(answers[0]["symbolicated"], true);
  EXPECT_THAT(answers[1].dump(),
              AllOf(HasSubstr("holder"), HasSubstr("waiter"), HasSubstr("worker")));
  std::map<std::string, double> shown;
  for (const nlohmann::json& thread : std::span(answers).subspan(3)) {
    EXPECT_EQ(thread["weightType"], "tracing-ms");
    for (const nlohmann::json& function : thread["functions"]) {
      const double self_ms = function["selfSamples"];
      if (self_ms > 0) shown[function["name"]] += self_ms * 1e6;
    }
  }
  EXPECT_EQ(shown.size(), expected.size());
  for (const auto& [name, weight] : expected) EXPECT_NEAR(shown[name], weight, 100) << name;
  EXPECT_THAT(answers[2].dump(), AllOf(HasSubstr("\"Blocked\""), HasSubstr("\"User\"")));
}

TEST_F(Viewers, FirefoxProfilerShowsCountsInlinedFramesAndLines) {
  REQUIRE_PERF();
  REQUIRE_EXTRA_TOOL("viewers");
  RecordSpinner("-e cpu-clock/period=1000000/ -e page-faults/period=3/");
  const auto totals = PerfTotals("raw.data");
  const auto total_of = [](const nlohmann::json& answer) {
    double total = 0;
    for (const nlohmann::json& function : answer["functions"]) {
      total += function["selfSamples"].get<double>();
    }
    return total;
  };
  const std::string functions = "thread functions --limit 10000";
  const auto faults =
      AskFirefoxProfiler(Export("firefox", "faults.json.gz", "--event page-faults"), {functions});
  EXPECT_EQ(total_of(faults[0]), totals.at("page-faults/period=3/").weight);

  const auto time =
      AskFirefoxProfiler(Export("firefox", "time.json.gz"), {functions, "thread samples"});
  EXPECT_NEAR(total_of(time[0]) * 1e6, totals.at("cpu-clock/period=1000000/").weight, 100);
  EXPECT_THAT(time[0].dump(), HasSubstr("shapes::Spinner<int>::Leaf"));
  EXPECT_THAT(time[1].dump(), HasSubstr("\"Kernel\""));

  const nlohmann::json thread = nlohmann::json::parse(RunOrDie("zcat time.json.gz"))["threads"][0];
  const nlohmann::json& frames = thread["frameTable"];
  int leaves = 0;
  for (size_t frame = 0; frame < frames["length"]; ++frame) {
    const size_t name = thread["funcTable"]["name"][frames["func"][frame].get<size_t>()];
    if (thread["stringArray"][name] != "shapes::Spinner<int>::Leaf") continue;
    ++leaves;
    EXPECT_EQ(frames["inlineDepth"][frame], 2);
    EXPECT_EQ(frames["line"][frame], 7);
  }
  EXPECT_GT(leaves, 0);
}

TEST_F(Viewers, FirefoxProfilerKeepsHostileNamesAsText) {
  REQUIRE_EXTRA_TOOL("viewers");
  const std::string nasty = "\"}],<script>\\\xff";
  RecordingBuilder builder;
  builder.Event({.name = "e" + nasty, .sample_type = kFramePointerLayout})
      .TextFeature(perf::Feature::kHostname, "h" + nasty)
      .Task(7654321)
      .Comm("c" + nasty)
      .Mmap("//anon", 0x10000, 0x1000)
      .Mmap("/lib" + nasty, 0x20000, 0x1000)
      .Sample({.ip = 0x10000, .callchain = {perf::kContextUser, 0x10000, 0x20001}});
  WriteFile(*this / "raw.data", builder.Build());
  WriteFile(*this / "root/tmp/perf-7654321.map", "10000 1 f" + nasty + "\n");
  const auto answers = AskFirefoxProfiler(Export("firefox", "f.json.gz", "--symfs root"),
                                          {"profile meta", "thread functions", "thread samples"});
  const std::string shown = R"("}],<script>\\xff)";
  EXPECT_EQ(answers[0]["product"], fmt::format("c{0} on h{0}: e{0}", shown));
  EXPECT_EQ(answers[1]["functions"][0]["name"], "f" + shown);
  EXPECT_THAT(answers[2].dump(), HasSubstr("\"JIT\""));
}

TEST_F(Viewers, SpeedscopeOpensThePprofOnTheFirstEvent) {
  REQUIRE_PERF();
  REQUIRE_TOOL("chromium");
  REQUIRE_EXTRA_TOOL("viewers");
  RecordSpinner("-e cpu-clock/period=1000000/ -e page-faults/period=3/");
  const nlohmann::json saved = ImportInSpeedscope(Export("pprof", "profile.pb.gz"));
  const nlohmann::json& profile = saved["profiles"][0];
  EXPECT_EQ(profile["unit"], "nanoseconds");
  EXPECT_EQ(profile["endValue"], PerfTotals("raw.data").at("cpu-clock/period=1000000/").weight);
  std::map<std::string, double> self;
  std::vector<size_t> open;
  double since = 0;
  for (const nlohmann::json& event : profile.at("events")) {
    const double at = event["at"];
    if (!open.empty()) self[saved["shared"]["frames"][open.back()]["name"]] += at - since;
    since = at;
    if (event["type"] == "O") {
      open.push_back(event["frame"]);
    } else {
      open.pop_back();
    }
  }
  // speedscope leaves out inlined frames.
  std::map<std::string, double> expected = SelfWeights("");
  const std::string scope = "shapes::Spinner<int>::";
  EXPECT_GT(self[scope + "Outer"], 0);
  EXPECT_EQ(self[scope + "Outer"],
            expected[scope + "Outer"] + expected[scope + "Middle"] + expected[scope + "Leaf"]);
}

std::string NewestGo() {
  return fmt::format(
      "env -u GOROOT -u GOFLAGS GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0 GOCACHE=$PWD/cache "
      "{}/go ",
      Quote(ExtraToolBin("go")));
}

TEST_F(Viewers, GosCompilerDevirtualizesTheSameCallsAsWithItsOwnProfile) {
  REQUIRE_PERF();
  REQUIRE_EXTRA_TOOL("go");
  RunOrDie("cp " + Quote(SourcePath("tests/e2e/exports/programs/hot_interface.go")) + " .");
  RunOrDie(NewestGo() + "build -o hot hot_interface.go && ./hot own.pprof");
  Record("raw.data", "./hot");
  Export("cpu-pprof", "cpu.pprof");
  // As a flag of the compiler, the profile is for this package alone, so no other is built again.
  const auto devirtualized = [this](const std::string& profile) {
    return RunOrDie(NewestGo() + "build -o hot -gcflags=\"-m -pgoprofile=$PWD/" + profile +
                    "\" hot_interface.go 2>&1 | grep 'PGO devirtualizing' | sort");
  };
  const std::string own = devirtualized("own.pprof");
  EXPECT_THAT(own, testing::AllOf(HasSubstr("first.Mix to ByValue.Mix"),
                                  HasSubstr("second.Mix to (*ByPointer).Mix"),
                                  HasSubstr("third.Mix to ByValue.Mix")));
  EXPECT_EQ(devirtualized("cpu.pprof"), own);
}

TEST_F(Viewers, GosCompilerInlinesTheHotCallOfACpuPprof) {
  REQUIRE_PERF();
  REQUIRE_EXTRA_TOOL("go");
  RunOrDie("cp " + Quote(SourcePath("tests/e2e/exports/programs/hot_call.go")) + " .");
  const std::string build = NewestGo() + "build -gcflags=-m -o hot ";
  EXPECT_THAT(RunOrDie(build + "hot_call.go 2>&1"), Not(HasSubstr("inlining call to mix")));
  Record("raw.data", "./hot");
  Export("cpu-pprof", "cpu.pprof");
  EXPECT_THAT(RunOrDie(build + "-pgo cpu.pprof hot_call.go 2>&1"),
              HasSubstr("inlining call to mix"));
}

TEST_F(Viewers, ACpuPprofHasStartLinesTheTimeOfDayAndIdsInSequence) {
  REQUIRE_PERF();
  REQUIRE_TOOL("go");
  RecordSpinner("-e page-faults/period=3/ -e cpu-clock/period=1000000/");
  RunOrDie("touch -d '2026-03-04 05:06:30 UTC' raw.data");
  const auto raw = [this](const std::string& format, const std::string& options = "") {
    return RunOrDie("TZ=UTC go tool pprof -raw " + Export(format, "out.pb.gz", options));
  };
  const std::string text = raw("cpu-pprof");
  // A newer pprof has the column after the line.
  EXPECT_THAT(text, AllOf(HasSubstr("PeriodType: cpu nanoseconds\nPeriod: 1000000\n"),
                          HasSubstr("Time: 2026-03-04 05:06:"),
                          HasSubstr("\nsamples/count cpu/nanoseconds"),
                          ContainsRegex("::Leaf [^ ]*c:7(:0)? s=7"),
                          ContainsRegex("main [^ ]*c:[1-9][0-9]*(:0)? s=14"),
                          ContainsRegex("Mappings\n1: [^\n]*spinner[^\n]*\n2: ")));
  EXPECT_THAT(RunOrDie("go tool pprof -top -sample_index=samples out.pb.gz"),
              HasSubstr(fmt::format(
                  " of {} total", PerfTotals("raw.data").at("cpu-clock/period=1000000/").samples)));
  EXPECT_THAT(raw("pprof"), HasSubstr("Time: 2026-03-04 05:06:"));
  EXPECT_THAT(raw("cpu-pprof", "--policy anonymous"), Not(HasSubstr("Time:")));
  EXPECT_THAT(raw("pprof", "--event cpu-clock"), Not(HasSubstr("page-faults")));
  EXPECT_THAT(ExportedText("flamegraph"),
              ContainsRegex(">spinner on .*, 2026-03-04 05:06:.. UTC, for "));
  EXPECT_THAT(ExportedText("flamegraph", "--policy anonymous"), HasSubstr(">spinner, for "));
  EXPECT_THAT(
      Run(UnwindfsPath() + " convert raw.data --format cpu-pprof --event page-faults -o x").err,
      HasSubstr("does not tell CPU time"));
}

}  // namespace
}  // namespace unwindfs
