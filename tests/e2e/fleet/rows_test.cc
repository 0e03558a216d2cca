// `--format rows`, and the script of unwindfs-rows.service.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include <map>
#include "tests/support/built_profile.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::StartsWith;

constexpr uint64_t kRowsSecond = 1'000'000'000;
constexpr uint64_t kRowsBootNs = 1000 * kRowsSecond;

// From 2026-12-25 14:00:00 UTC on.
class Window {
 public:
  explicit Window(const std::string& host = "web1", const std::string& comm = "shopd") {
    const uint64_t layout = kFramePointerLayout | perf::kSampleCgroup;
    builder_.Event({.sample_type = layout});
    builder_.Event({.name = "page-faults", .config = 2, .sample_type = layout});
    builder_.Clock(1'798'207'200 * kRowsSecond, kRowsBootNs).At(kRowsBootNs - kRowsSecond);
    builder_.TextFeature(perf::Feature::kHostname, host).Cgroup(7, "/shop.service");
    for (const uint32_t pid : {1, 2})
      builder_.Task(pid).Comm(comm).Mmap("//anon", kBuiltJitStart, 1 << 20);
  }
  // Functions go root first. The samples are of two processes in turn, and at different addresses.
  Window& Add(uint64_t second, const std::vector<uint64_t>& functions, uint64_t weight,
              size_t event = 0) {
    std::vector<uint64_t> chain = {perf::kContextUser};
    ++samples_;
    for (auto at = functions.rbegin(); at != functions.rend(); ++at) {
      chain.push_back(kBuiltJitStart + *at * 256 + 8 + samples_ % 100);
    }
    builder_.On(event).Task(1 + samples_ % 2).At(kRowsBootNs + second * kRowsSecond + samples_);
    builder_.Sample({.ip = chain[1], .period = weight, .callchain = chain, .cgroup = 7});
    return *this;
  }
  std::string File(uint64_t named_functions = UINT64_MAX) const {
    return BuiltProfile(builder_).File(named_functions);
  }

 private:
  RecordingBuilder builder_;
  uint64_t samples_ = 0;
};

class Rows : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  static std::string Convert(const std::string& arguments) {
    return Quote(UnwindfsPath()) + " convert " + arguments;
  }
  std::vector<json> Read(const std::string& arguments) const {
    std::istringstream lines(RunOrDie(Convert(arguments + " --format rows -o - | zcat")));
    std::vector<json> rows;
    for (std::string line; std::getline(lines, line);) rows.push_back(json::parse(line));
    return rows;
  }
  static Window TwoMinutes(const std::string& host = "web1") {
    return Window(host)
        .Add(1, {0, 1}, 10)
        .Add(59, {0, 1}, 20)
        .Add(60, {0, 1}, 40)
        .Add(61, {0}, 3, 1);
  }
};

TEST_F(Rows, AreOneForEachStackOfAThreadNameInAMinute) {
  WriteFile(*this / "a.data", TwoMinutes().File());
  const std::vector<json> rows = Read("a.data");
  ASSERT_FALSE(rows.empty());
  const auto row = [&](const char* time, const char* event, const char* unit,
                       const std::vector<std::string>& stack, int samples, int weight) {
    return json{{"profile", rows[0]["profile"]},
                {"time", time},
                {"host", "web1"},
                {"cgroup", "/shop.service"},
                {"comm", "shopd"},
                {"event", event},
                {"unit", unit},
                {"stack", stack},
                {"samples", samples},
                {"weight", weight}};
  };
  EXPECT_EQ(json(rows),
            json({row("2026-12-25T14:00:00Z", "cpu-clock", "nanoseconds", {"f0", "f1"}, 2, 30),
                  row("2026-12-25T14:01:00Z", "cpu-clock", "nanoseconds", {"f0", "f1"}, 1, 40),
                  row("2026-12-25T14:01:00Z", "page-faults", "count", {"f0"}, 1, 3)}));
}

TEST_F(Rows, AreTheSameByTheirEndingThroughAPipeAndInTheMount) {
  REQUIRE_FUSE();
  WriteFile(*this / "raw/a.data", TwoMinutes().File());
  RunOrDie(Convert("raw/a.data -o a.ndjson.gz"));
  RunOrDie(Convert("raw --format rows -o - | cmp - a.ndjson.gz"));
  const Mount mount(*this / "raw");
  EXPECT_EQ(ReadFile(mount / ".views/a.data/rows.ndjson.gz"), ReadFile(*this / "a.ndjson.gz"));
  EXPECT_THAT(Run(Quote(UnwindfsPath()) + " audit a.ndjson.gz").err, HasSubstr("a file of rows"));
}

TEST_F(Rows, HideTheMachineAndTheTimeUnderTheAnonymousPolicy) {
  WriteFile(*this / "a.data", TwoMinutes().File());
  WriteFile(*this / "b.data", TwoMinutes("web2").File());
  const std::vector<json> rows = Read("a.data --policy anonymous --event cpu-clock");
  ASSERT_EQ(rows.size(), 1);
  for (const char* key : {"time", "host", "cgroup"}) EXPECT_EQ(rows[0][key], nullptr) << key;
  EXPECT_EQ(rows[0]["weight"], 70);
  EXPECT_EQ(json(Read("b.data --policy anonymous")), json(Read("a.data --policy anonymous")));
}

TEST_F(Rows, KeepNamesAsText) {
  WriteFile(*this / "a.data", Window("h\"},{\\", "a\n\xff\"é").Add(1, {0}, 1).File());
  const std::vector<json> rows = Read("a.data");
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0]["host"], "h\"},{\\");
  EXPECT_EQ(rows[0]["comm"], "a\\x0a\\xff\"é");
}

TEST_F(Rows, HaveARecordingOnceByItsBestProfile) {
  WriteFile(*this / "in/1-poor.data", TwoMinutes().File(1));
  WriteFile(*this / "in/2-other.data", TwoMinutes("web2").File());
  WriteFile(*this / "in/3-best.data", TwoMinutes().File());
  WriteFile(*this / "in/4-copy.data", TwoMinutes().File());
  const std::vector<json> rows = Read("in");
  EXPECT_EQ(json(rows), json(Read("in/2-other.data in/3-best.data")));
  ASSERT_EQ(rows.size(), 6);
  EXPECT_NE(rows[0]["profile"], rows[5]["profile"]);
}

TEST_F(Rows, OfAPartHaveAnIdOfTheirOwn) {
  WriteFile(*this / "a.data", TwoMinutes().File());
  const auto id = [&](const std::string& options) -> std::string {
    return Read("a.data " + options).at(0)["profile"];
  };
  const std::string whole = id("");
  EXPECT_EQ(id("--comm shopd --from 2026-12-25T13:00Z"), whole);
  EXPECT_THAT(id("--to 2026-12-25T14:01Z"), StartsWith(whole + "-"));
  EXPECT_THAT(id("--event page-faults"), StartsWith(whole + "-"));
  EXPECT_NE(id("--to 2026-12-25T14:01Z"), id("--from 2026-12-25T14:01Z"));
}

TEST_F(Rows, AddUpToTheTotalsOfTopForEachEventAndMetric) {
  REQUIRE_PERF();
  REQUIRE(geteuid() == 0, "root");
  const std::string program = Quote(UnwindfsPath());
  RunOrDie(program + " record --wall -o a.data -- sh -c 'sleep 0.1; " + Compile("app") + "'");
  std::map<std::string, uint64_t> weights;
  for (const json& row : Read("a.data")) {
    weights[row["event"]] += row["weight"].get<uint64_t>();
    EXPECT_NE(row["stack"].back(), "[blocked]");
  }
  EXPECT_GT(weights["off-cpu"], 0);
  for (const auto& [event, weight] : weights) {
    EXPECT_EQ(
        json::parse(RunOrDie(program + " top a.data --json --event " + Quote(event)))["total"],
        weight)
        << event;
  }
}

TEST_F(Rows, AreNotWrittenOfABadInputOrAnEmptySelection) {
  WriteFile(*this / "in/a.data", TwoMinutes().File());
  WriteFile(*this / "in/b.data", "damaged");
  EXPECT_THAT(Run(Convert("in/a.data in/b.data -o a.ndjson.gz")).err, HasSubstr("b.data"));
  EXPECT_THAT(Run(Convert("in/a.data --comm none -o a.ndjson.gz")).err, HasSubstr("no samples"));
  RunOrDie("test ! -e a.ndjson.gz");

  const CommandResult skipping = Run(Convert("in -o a.ndjson.gz"));
  EXPECT_EQ(skipping.status, 1);
  EXPECT_THAT(skipping.err, HasSubstr("skipped: in/b.data"));
  EXPECT_EQ(RunOrDie("zcat a.ndjson.gz | wc -l"), "3\n");
}

TEST_F(Rows, ReachAPipeBeforeTheLastWindowIsRead) {
  Window large;
  for (uint64_t index = 0; index < 20'000; ++index) {
    large.Add(1, {index * 7919 % 4001, index * 104729 % 3989, index % 3967}, index * index % 99991);
  }
  WriteFile(*this / "in/a.data", large.File());
  WriteFile(*this / "in/b.data", TwoMinutes().File());
  // The first window's rows are more than a pipe holds.
  const CommandResult result =
      Run(Convert("in --format rows -o - | { head -c 1; rm in/b.data; cat; } | zcat | wc -l"));
  EXPECT_EQ(result.out, "20000\n");
  EXPECT_THAT(result.err, HasSubstr("skipped: cannot open in/b.data"));

  const CommandResult cut = Run(Convert("in --format rows -o - | head -c 1"));
  EXPECT_EQ(cut.err, "");
}

TEST_F(Rows, OfEachWindowAreWrittenOnceAndGoWithIt) {
  RunOrDie(fmt::format("mkdir -p bin libexec/unwindfs && ln -s {} bin/ && cp {} libexec/unwindfs/",
                       Quote(UnwindfsPath()), Quote(SourcePath("systemd/write-rows"))));
  const std::string write = "libexec/unwindfs/write-rows 'my windows' rows written";
  const auto written = [this] {
    return RunOrDie("find rows -type f -printf '%P\\n' | sort | xargs");
  };
  WriteFile(*this / "my windows/2026-12-25/140000.data", TwoMinutes().File());
  WriteFile(*this / "my windows/2026-12-25/140500.data", "damaged");
  WriteFile(*this / "my windows/2026-12-26/000000.data", Window().File());
  EXPECT_EQ(Run(write).status, 1);
  EXPECT_EQ(written(), "2026-12-25/140000.ndjson.gz 2026-12-26/000000.ndjson.gz\n");

  RunOrDie("rm rows/2026-12-26/000000.ndjson.gz");  // It has been collected.
  WriteFile(*this / "my windows/2026-12-25/140500.data", TwoMinutes("web2").File());
  RunOrDie(write);
  EXPECT_EQ(written(), "2026-12-25/140000.ndjson.gz 2026-12-25/140500.ndjson.gz\n");

  RunOrDie("mv 'my windows' away");
  EXPECT_EQ(Run(write).status, 1);
  RunOrDie("mv away 'my windows' && rm 'my windows/2026-12-25/140000.data' && " + write);
  EXPECT_EQ(written(), "2026-12-25/140500.ndjson.gz\n");
}

}  // namespace
}  // namespace unwindfs
