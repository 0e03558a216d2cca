// The kinds of row of `top`: calls, lines and places.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <regex>
#include <sstream>
#include <string>

#include "tests/e2e/cli/query_fixture.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

class TopRows : public Queries {
 protected:
  // Its JIT functions have these names.
  void KeepNamed(const std::string& name, const std::vector<std::string>& functions,
                 const JitStacks& stacks) {
    std::string map;
    for (size_t index = 0; index < functions.size(); ++index) {
      map += fmt::format("{:x} 100 {}\n", kBuiltJitStart + index * 256, functions[index]);
    }
    WriteFile(*this / "root/tmp/perf-7654321.map", map);
    WriteFile(*this / "raw", stacks.builder.Build());
    Answer("convert raw --symfs root -o " + name);
  }

  void KeepPlaces(const std::string& name, const std::string& host) {
    RecordingBuilder builder;
    builder.Event({.sample_type = kFramePointerLayout | perf::kSampleCgroup});
    builder.TextFeature(perf::Feature::kHostname, host).Cgroup(1, "/system.slice/shopd.service");
    builder.Cgroup(2, "/system.slice/docker-3f2a1b9c0d1e" + std::string(52, 'a') + ".scope");
    builder.Task(11).Comm("shopd").Sample({.ip = 0x1000, .period = 1, .cgroup = 1});
    builder.Task(11, 12).Comm("worker").Sample({.ip = 0x1000, .period = 2, .cgroup = 1});
    builder.Task(22).Comm("redis").Sample({.ip = 0x1000, .period = 4, .cgroup = 2});
    WriteFile(*this / name, BuiltProfile(builder).File());
  }
};

TEST_F(TopRows, CallersAndCalleesCountRecursionOnce) {
  Keep("a", JitStacks()
                .Process(1, "app")
                .Add(1, {0, 1, 1, 1}, 1)
                .Add(1, {0, 1, 2, 1, 2, 1, 3}, 10)
                .Add(1, {4, 1, 3, 5}, 100)
                .Add(1, {1}, 1000));
  EXPECT_THAT(TopColumn("a --callers f1", "total"),
              ElementsAre(Pair("f0", 11), Pair("f2", 10), Pair("f4", 100)));
  EXPECT_THAT(TopColumn("a --callers f1", "self"),
              ElementsAre(Pair("f0", 1), Pair("f2", 0), Pair("f4", 0)));
  EXPECT_THAT(TopColumn("a --callees f1", "total"), ElementsAre(Pair("f2", 10), Pair("f3", 110)));
  EXPECT_THAT(TopColumn("a --callees f1", "self"), ElementsAre(Pair("f2", 0), Pair("f3", 10)));
  EXPECT_EQ(Top("a --callers f1")["function"],
            nlohmann::json({{"name", "f1"}, {"self", 1001}, {"total", 1111}}));
  EXPECT_THAT(Answer("top a --callers f1"), ContainsRegex("  f1\n\n.*CALLER\n[^\n]*f4\n"));
}

TEST_F(TopRows, ANameCopiedFromTheTableWorksAsItIs) {
  const std::vector<std::string> names = {
      "main",
      "parse",
      "parse_header",
      "a::operator[]",
      "(*T).m+(",
      "-[Cart add:]",
      "[a,b]",
      ("outer::of::many::scopes::Tree<std::pair<const "
       "key_of_the_tree, long>, std::less<void> >::find_lower")};
  JitStacks stacks;
  stacks.Process(7'654'321, "app");
  for (uint64_t function = 1; function < names.size(); ++function)
    stacks.Add(7'654'321, {0, function}, function);
  KeepNamed("a", names, stacks);
  for (const char* columns : {"400", "90", "60"}) {
    std::istringstream table(
        RunOrDie(fmt::format("COLUMNS={} {} top a | tail -n +4", columns, Quote(UnwindfsPath()))));
    uint64_t function = names.size();
    for (std::string line; --function > 0 && std::getline(table, line);) {
      EXPECT_THAT(TopColumn("a --callers " + Quote(line.substr(33)), "total"),
                  ElementsAre(Pair("main", function)))
          << line;
    }
    EXPECT_EQ(function, 0);
  }
  EXPECT_EQ(Top("a --callers 'e_h.*r$'")["function"]["name"], "parse_header");
  const CommandResult several = Ask("top a --callers pars");
  EXPECT_EQ(several.status, 1);
  EXPECT_THAT(several.err, AllOf(HasSubstr("2 functions"), HasSubstr("  parse\n"),
                                 HasSubstr("  parse_header\n")));
  EXPECT_THAT(Ask("top a --callees nothing").err, HasSubstr("no function"));
}

TEST_F(TopRows, AreSortedAndCutAsAsked) {
  Keep("old",
       JitStacks().Process(1, "app").Add(1, {0, 1, 2}, 30).Add(1, {0, 1, 3}, 30).Add(1, {4}, 10));
  Keep("new", JitStacks().Process(1, "app").Add(1, {5, 1, 2}, 1).Add(1, {4}, 50));
  EXPECT_THAT(TopColumn("old --sort total -n 2", "total"),
              ElementsAre(Pair("f0", 60), Pair("f1", 60)));
  EXPECT_THAT(TopColumn("new --base old -n1", "self"), ElementsAre(Pair("f4", 50)));
  EXPECT_THAT(TopColumn("new --base old -n1 --sort total", "base_total"),
              ElementsAre(Pair("f0", 60)));
  EXPECT_THAT(TopColumn("new --base old --callers f1", "base_total"),
              ElementsAre(Pair("f0", 60), Pair("f5", 0)));
  EXPECT_THAT(Answer("top old -n 1"), ContainsRegex("FUNCTION\n[^\n]*\n$"));
}

// `go tool pprof -peek` has the callers above the function's own line, and the callees below.
Weights CallsInPeek(const std::string& text, bool of_callers) {
  const std::regex call(R"( +(\d+)ns +[\d.]+% \|   (\S+).*)");
  Weights calls;
  bool is_above = true;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    std::smatch found;
    if (std::regex_match(line, found, call)) {
      if (is_above == of_callers) calls[found[2]] = std::stoull(found[1]);
    } else if (line.find("% ") != std::string::npos && line.find("| ") != std::string::npos &&
               line.find("flat") == std::string::npos) {
      is_above = false;
    }
  }
  return calls;
}

TEST_F(TopRows, CallsAndLinesAreThoseOfPprof) {
  REQUIRE_PERF();
  REQUIRE_TOOL("go");
  const std::string app = Compile("app", R"(volatile long sink;
static inline __attribute__((always_inline)) void mix(long n) {
  for (long i = 0; i < n; ++i) sink = sink * 3 + i;  // HOT
}
__attribute__((noinline)) void ping(int depth);
__attribute__((noinline)) void pong(int depth) { mix(20000); ping(depth - 1); ++sink; }
void ping(int depth) { mix(10000); if (depth % 3) ping(depth - 1); else if (depth) pong(depth); ++sink; }
int main(void) { for (int i = 0; i < 300; ++i) { mix(50000); ping(9); } })");
  RunOrDie("touch -d '1 hour ago' app.c");
  Record("raw", app);
  Answer("convert raw -o a");
  Answer("convert a -o a.pb.gz");
  const std::string pprof = "go tool pprof -unit=ns -nodefraction=0 -edgefraction=0 ";
  const auto named = [](Weights rows) {
    // pprof has a function for each address without a name.
    std::erase_if(rows, [](const auto& row) { return row.first.find("+0x") != std::string::npos; });
    return rows;
  };
  for (const std::string function : {"mix", "ping"}) {
    const std::string peek = RunOrDie(fmt::format("{} -peek '^{}$' a.pb.gz", pprof, function));
    EXPECT_THAT(TopColumn("a --callers " + function, "total"),
                AllOf(CallsInPeek(peek, true), Not(testing::IsEmpty())));
    EXPECT_EQ(named(TopColumn("a --callees " + function, "total")),
              named(CallsInPeek(peek, false)));
  }
  const std::string lines = RunOrDie(pprof + "-top -lines a.pb.gz");
  const nlohmann::json top = Top("a --by line --source");
  for (const nlohmann::json& row : top["rows"]) {
    const std::string name = row["name"];
    if (!name.starts_with(app)) continue;
    EXPECT_THAT(lines,
                ContainsRegex(fmt::format("\n *{}(ns)? [^\n]* {}ns [^\n]* {} {}[ \n]",
                                          row["self"].get<uint64_t>(), row["total"].get<uint64_t>(),
                                          row["function"].get<std::string>(), name)));
  }
  EXPECT_EQ(top["rows"][0]["name"], app + ".c:3");
  EXPECT_THAT(Answer("top a --source --base a"),
              HasSubstr("| for (long i = 0; i < n; ++i) sink = sink * 3 + i;  // HOT\n"));
  RunOrDie("touch -d '1 minute' app.c");
  const CommandResult edited = Ask("top a --by line --source");
  EXPECT_THAT(edited.out, AllOf(HasSubstr("app.c:3  mix"), Not(HasSubstr("HOT"))));
  EXPECT_THAT(edited.err, HasSubstr("changed after the recording"));
}

TEST_F(TopRows, TellProcessesHostsAndContainersApart) {
  KeepPlaces("d/a", "web1");
  KeepPlaces("d/b", "web2");
  EXPECT_THAT(TopColumn("d --by host --cgroup shopd", "total"),
              ElementsAre(Pair("web1", 3), Pair("web2", 3)));
  EXPECT_THAT(Answer("top d --by pid"),
              ContainsRegex("22 redis  web1\n.*22 redis  web2\n.*11 shopd  web1\n"));
  EXPECT_THAT(
      Answer("top d --by cgroup --host 1$"),
      ContainsRegex("4 ns [^\n]*%  docker 3f2a1b9c0d1e  /sys.*3 ns [^\n]*%  shopd.service  /sys"));
  EXPECT_THAT(Folded("d --host web2 --cgroup docker"), ElementsAre(Pair("redis;[unknown]", 4)));
  Answer("convert d/a --cgroup docker -o part");
  EXPECT_EQ(Top("part")["total"], 4);
  EXPECT_EQ(ReadFile(*this / "part").find("shopd"), std::string::npos);
  EXPECT_THAT(Ask("top d --cgroup mysql").err, HasSubstr("/system.slice/shopd.service"));
}

TEST_F(TopRows, PprofSamplesCarryTheirHostAndCgroup) {
  REQUIRE_TOOL("go");
  KeepPlaces("a", "web1");
  KeepPlaces("b", "web2");
  Answer("convert a b -o both.pb.gz");
  EXPECT_THAT(
      RunOrDie(
          "go tool pprof -top -unit=ns -tagfocus host=web2 -tagignore cgroup=docker both.pb.gz"),
      HasSubstr("accounting for 3ns"));
}

TEST_F(TopRows, AProfileWithoutPlacesSaysHowToRecordThem) {
  KeepTwoTasks("a");
  EXPECT_THAT(TopColumn("a --by cgroup", "total"), ElementsAre(Pair("[unknown]", 70)));
  for (const char* command : {"top a --by cgroup", "top a --cgroup x", "convert a --cgroup x -o v",
                              "convert a --cgroup x -o v.svg"}) {
    EXPECT_THAT(Ask(command).err, HasSubstr("--all-cgroups")) << command;
  }
  EXPECT_THAT(Ask("top a --host x").err, HasSubstr("has no host name"));
}

TEST_F(TopRows, OptionsThatContradictEachOtherAreRefused) {
  for (const auto& [arguments, hint] : {std::pair("--by line --callers f", "one kind of row"),
                                        {"--by comm --source", "--by line"},
                                        {"--by pid --step 1h", "--by time"},
                                        {"--by time --sort total", "time order"},
                                        {"--by time --base-to -1h", "no base"},
                                        {"--step 0", "such as 100ms"},
                                        {"--from -1h --base-from '1 hour ago'", "with itself"},
                                        {"--from -1h --base .", "with itself"},
                                        {"--base ./", "with itself"},
                                        {"--from -1h --base-from -2h", "--base-to is --to"},
                                        {"--to -2h --base-to -1h", "--base-from is --from"},
                                        {"--from -1h --base-to -1h", "since it is --from"}}) {
    const CommandResult usage = Ask(std::string("top . ") + arguments);
    EXPECT_EQ(usage.status, 2) << arguments;
    EXPECT_THAT(usage.err, HasSubstr(hint));
  }
}

}  // namespace
}  // namespace unwindfs
