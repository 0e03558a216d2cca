// The SQL files that are shipped, on DuckDB and on Spark, judged by `top`.
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/built_program.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using Cells = std::vector<std::string>;
using Table = std::multiset<Cells>;

// Its name is syntax to SQL, to JSON and to folded stacks.
constexpr std::string_view kAwkwardName = R"(it's;a\b,"c)";
constexpr auto kHostNames = std::to_array<const char*>({"web1", "web2", "db1"});

// Three hosts' real windows are of today. Their past is built, so that it has many minutes, and
// crosses a midnight: on each host, 2020-02-29 23:58 to 00:03.
class Fleet : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void SetUp() override {
    REQUIRE_PERF();
    REQUIRE(Shell("unshare --uts true").status == 0, "root");
    REQUIRE_EXTRA_TOOL("duckdb");
  }

  void RecordHosts() {
    Compile("app");
    RunOrDie("objcopy --redefine-sym " + Quote("middle=" + std::string(kAwkwardName)) + " app");
    for (const char* host : kHostNames) {
      RunOrDie(fmt::format(
          "unshare --uts sh -c 'echo $0 >/proc/sys/kernel/hostname && exec \"$@\"' {0} {1} record "
          "-e cpu-clock -F 499 --every=1s -o windows/{0} -- sh -c './app 200; sleep 1; ./app 100'",
          host, Quote(UnwindfsPath())));
    }
    event_ = Top("")["event"];
    for (size_t host = 0; host < kHostNames.size(); ++host) BuildPast(host);
    RunOrDie(
        fmt::format("mkdir -p bin libexec/unwindfs && ln -s {} bin/ && cp {} libexec/unwindfs/ && "
                    "cd windows && "
                    "for host in *; do ../libexec/unwindfs/write-rows $host ../rows/$host "
                    "../written/$host; done",
                    Quote(UnwindfsPath()), Quote(SourcePath("systemd/write-rows"))));
    // One host's files are there twice, and another's come late.
    RunOrDie("cp -r rows/web1 rows/copy && mv rows/db1 late");
  }

  void BuildPast(size_t host) const {
    constexpr uint64_t kSecond = 1'000'000'000;
    const BuiltProgram program(*this / "app");
    RecordingBuilder builder;
    builder.Event({.name = event_, .sample_type = kFramePointerLayout});
    builder.Clock(1'583'020'680 * kSecond, kSecond)
        .TextFeature(perf::Feature::kHostname, kHostNames[host]);
    program.Exec(builder, "app");
    const std::string middle(kAwkwardName);
    const std::vector<Cells> stacks = {
        {"leaf", middle, "outer", "main"}, {"outer", "main"}, {middle, "outer", middle, "main"}};
    for (uint64_t second = 1; second < 300; second += 7) {
      builder.At((1 + second) * kSecond)
          .Sample(program.SampleIn(stacks[second % 3], 1000 * second + host));
    }
    WriteFile(*this / "past.data", builder.Build());
    RunOrDie(
        fmt::format("mkdir windows/{1}/2020-02-29 && {0} convert past.data -o "
                    "windows/{1}/2020-02-29/235800.data",
                    Quote(UnwindfsPath()), kHostNames[host]));
  }

  nlohmann::json Top(const std::string& options) const {
    return nlohmann::json::parse(
        RunOrDie(Quote(UnwindfsPath()) + " top windows --json " + options));
  }

  static std::string Sql(const std::string& name) {
    return ReadFile(SourcePath("sql/" + name + ".sql"));
  }

  // What both engines run after their open.sql. Each answer follows a line that names it.
  static std::string Questions(const std::string& awkward_literal) {
    const auto ask = [](const std::string& label, const std::string& file) {
      return fmt::format("SELECT '== {}';\n{}\n", label, Sql(file));
    };
    return ask("hottest", "hottest") + ask("folded", "folded") +
           "SET VARIABLE since = '2020-03-01T01:01:00+01:00';\n"
           "SET VARIABLE base_since = '2020-02-29 23:59';\n"
           "SET VARIABLE base_until = '2020-03-01 00:01';\n" +
           ask("changed", "changed") +
           "SET VARIABLE base_until = NULL;\nSET VARIABLE until = '2020-03-01 00:02';\n" +
           ask("changed until", "changed") +
           "SET VARIABLE since = '2020-02-29';\nSET VARIABLE until = NULL;\n" +
           "SET VARIABLE step = 86400;\nSET VARIABLE function_name = " + awkward_literal + ";\n" +
           ask("trend", "trend");
  }

  static std::map<std::string, std::vector<Cells>> Answers(const std::string& output) {
    std::map<std::string, std::vector<Cells>> answers;
    std::string label;
    for (const std::string& line : Cells(absl::StrSplit(output, '\n', absl::SkipEmpty()))) {
      if (line.starts_with("== ")) {
        label = line.substr(3);
      } else {
        answers[label].push_back(absl::StrSplit(line, '\t'));
      }
    }
    return answers;
  }

  Table TableOfTop(const std::string& options, bool compares) const {
    const nlohmann::json top = Top(options);
    Table table;
    for (const nlohmann::json& row : top["rows"]) {
      Cells cells = {top["event"], top["unit"], row["name"]};
      if (compares) {
        cells.push_back(
            std::to_string(row["self"].get<int64_t>() - row["base_self"].get<int64_t>()));
      }
      for (const char* key : {"self", "base_self", "total", "base_total"}) {
        if (row.contains(key)) cells.push_back(row[key].dump());
      }
      table.insert(cells);
    }
    return table;
  }

  void ExpectTrendOfTop(const std::vector<Cells>& rows) const {
    Table ours;
    for (const Cells& row : rows)
      ours.insert({row.at(2), row.at(3).substr(0, 19), row.at(4), row.at(5)});
    Table theirs;
    for (const char* host : kHostNames) {
      const nlohmann::json top =
          Top(fmt::format("--host {} --focus '^it.s;' --by time --step 1d", host));
      for (const nlohmann::json& row : top["rows"]) {
        if (row["all"] == 0) continue;
        theirs.insert({host, row["name"].get<std::string>().substr(0, 19).replace(10, 1, " "),
                       row["total"].dump(), row["all"].dump()});
      }
    }
    EXPECT_GE(theirs.size(), 3 * kHostNames.size());
    EXPECT_EQ(ours, theirs);
  }

  void ExpectFoldedStacksOfTop(const std::vector<Cells>& rows) const {
    std::map<std::string, std::pair<uint64_t, uint64_t>> ours;
    for (const Cells& row : rows) {
      const size_t space = row.at(0).rfind(' ');
      const uint64_t weight = std::stoull(row[0].substr(space));
      const Cells frames = absl::StrSplit(row[0].substr(0, space), ';');
      ours[frames.back()].first += weight;
      for (const std::string& name : std::set(frames.begin() + 1, frames.end()))
        ours[name].second += weight;
    }
    decltype(ours) theirs;
    const nlohmann::json top = Top("");
    for (const nlohmann::json& row : top["rows"]) {
      std::string name = row["name"];
      std::ranges::replace(name, ';', ':');
      theirs[name] = {row["self"], row["total"]};
    }
    EXPECT_EQ(ours, theirs);
  }

  void ExpectAnswersOfTop(const std::string& output) const {
    auto answers = Answers(output);
    const auto table = [&](const char* label) {
      return Table(answers[label].begin(), answers[label].end());
    };
    EXPECT_GE(Top("")["profiles"], 3 * kHostNames.size());
    EXPECT_EQ(table("hottest"), TableOfTop("", false));
    EXPECT_EQ(answers["hottest"].at(0).at(2), "leaf");
    EXPECT_EQ(
        table("changed"),
        TableOfTop(
            "--from 2020-03-01T00:01Z --base-from 2020-02-29T23:59Z --base-to 2020-03-01T00:01Z",
            true));
    EXPECT_EQ(
        table("changed until"),
        TableOfTop("--from 2020-03-01T00:01Z --to 2020-03-01T00:02Z --base-from 2020-02-29T23:59Z "
                   "--base-to 2020-03-01T00:02Z",
                   true));
    ExpectTrendOfTop(answers["trend"]);
    ExpectFoldedStacksOfTop(answers["folded"]);
    EXPECT_THAT(RunOrDie("ls stacks"), testing::HasSubstr("day=2020-02-29\nday=2020-03-01\nday="));
  }

  // The engines run in another zone than UTC.
  CommandResult DuckDb(const std::string& script, const std::string& stacks = "stacks") const {
    WriteFile(*this / "script.sql", script);
    return Run(
        fmt::format("TZ=Asia/Kolkata ROWS=rows STACKS={} {}/duckdb -no-init -list -noheader "
                    "-separator $'\\t' -f script.sql",
                    Quote(stacks), Quote(ExtraToolBin("duckdb"))));
  }
  std::string DuckDbOrDie(const std::string& script) const {
    const CommandResult result = DuckDb(script);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  }
  std::string DuckDbAnswers() const {
    return DuckDbOrDie(Sql("duckdb/open") + Questions(R"('it''s;a\b,"c')"));
  }

 private:
  std::string event_;
};

TEST_F(Fleet, DuckDbAnswersAsTopDoes) {
  RecordHosts();
  DuckDbOrDie(Sql("duckdb/load"));
  RunOrDie("mv late rows/ && rm -r rows/web2");
  DuckDbOrDie(Sql("duckdb/load"));
  DuckDbOrDie(Sql("duckdb/load"));
  ExpectAnswersOfTop(DuckDbAnswers());

  EXPECT_THAT(DuckDb(Sql("duckdb/open") + Sql("trend")).err, testing::HasSubstr("function_name"));
  EXPECT_THAT(DuckDb(Sql("duckdb/open") + Sql("changed")).err, testing::HasSubstr("base_since"));

  // What selects nothing must not pass for a share of 0, or for a change of everything.
  const auto refusal = [this](const std::string& setting, const std::string& question) {
    return DuckDb(Sql("duckdb/open") + "SET VARIABLE " + setting + ";\n" + Sql(question)).err;
  };
  EXPECT_THAT(refusal("function_name = 'lea'", "trend"), testing::HasSubstr("whole name"));
  EXPECT_THAT(refusal("base_until = '2019-01-01'", "changed"),
              testing::HasSubstr("base has no samples"));
  EXPECT_THAT(refusal("since = '2999-01-01'; SET VARIABLE base_since = '2020-01-01'", "changed"),
              testing::HasSubstr("no samples from since"));

  // Its name is a pattern that does not match itself.
  RunOrDie("cp -r stacks 'stacks [old]'");
  EXPECT_EQ(DuckDb(Sql("duckdb/load") + Sql("duckdb/open") + Sql("hottest"), "stacks [old]").out,
            DuckDbOrDie(Sql("duckdb/open") + Sql("hottest")));

  // A file that is still being copied loads nothing, rather than a part of its profile.
  RunOrDie("rm -r stacks && truncate -s -100 rows/late/2020-02-29/235800.ndjson.gz");
  EXPECT_NE(DuckDb(Sql("duckdb/load")).status, 0);
  RunOrDie("test ! -e stacks");
}

TEST_F(Fleet, AnAnonymousCopyOrAPartDoesNotCountBesideItsProfile) {
  RecordHosts();
  const std::string convert = Quote(UnwindfsPath()) + " convert windows/web1/2020-02-29 ";
  RunOrDie("mv late rows/ && mkdir forms");
  RunOrDie(convert + "--policy anonymous -o forms/anonymous.ndjson.gz");
  RunOrDie(convert + "--from 2020-03-01T00:00Z -o forms/part.ndjson.gz");
  RunOrDie("cp -r forms rows/");
  DuckDbOrDie(Sql("duckdb/load"));
  DuckDbOrDie(Sql("duckdb/load"));
  ExpectAnswersOfTop(DuckDbAnswers());

  RunOrDie("mv rows all");
  for (const char* form : {"anonymous", "part"}) {
    RunOrDie(fmt::format("rm -rf rows && mkdir rows && cp forms/{}.ndjson.gz rows/", form));
    EXPECT_EQ(DuckDb(Sql("duckdb/load"), form).status, 0) << form;
    RunOrDie("cp -r all/web1 rows/");
    EXPECT_THAT(DuckDb(Sql("duckdb/load"), form).err, testing::HasSubstr("would count twice"));
  }
}

TEST_F(Fleet, SparkAnswersAsTopDoesWithTwoExecutorProcesses) {
  REQUIRE_EXTRA_TOOL("spark");
  REQUIRE_TOOL("java");
  RecordHosts();
  // DuckDB has loaded one host, so each engine must also read the other's files.
  RunOrDie("mkdir first && mv rows/web2 first/ && mv rows waiting && mv first rows");
  DuckDbOrDie(Sql("duckdb/load"));
  RunOrDie("mv waiting late rows/");
  WriteFile(*this / "spark.sql",
            Sql("spark/load") + Sql("spark/load") + Sql("spark/open") +
                Questions(R"(concat("it's", chr(59), r'a\b,"c'))") + "SELECT '== refused';\n" +
                absl::StrReplaceAll(Sql("spark/load"), {{"${env:STACKS}", "relative"}}));
  const CommandResult result = Run(fmt::format(
      "mkdir events && TZ=Asia/Kolkata ROWS=$PWD/rows STACKS=$PWD/stacks {} {} "
      "--conf spark.eventLog.enabled=true --conf spark.eventLog.dir=$PWD/events "
      "--conf spark.eventLog.compress=false --conf spark.sql.shuffle.partitions=2 "
      "--conf spark.sql.codegen.wholeStage=false "
      "--{{driver-java-options=,conf=spark.executor.extraJavaOptions=}}-XX:TieredStopAtLevel=1 "
      "-f spark.sql",
      Quote(SourcePath("tests/e2e/fleet/local-spark")), Quote(ExtraToolBin("spark"))));
  ASSERT_THAT(result.err,
              testing::HasSubstr("[USER_RAISED_EXCEPTION] set STACKS to the absolute path"));
  ExpectAnswersOfTop(result.out);
  EXPECT_EQ(
      RunOrDie(
          R"(grep -rh SparkListenerTaskEnd events | grep -o '"Executor ID":"[^"]*"' | sort -u | wc -l)"),
      "2\n");
  ExpectAnswersOfTop(DuckDbAnswers());
}

}  // namespace
}  // namespace unwindfs
