// Selecting, merging and comparing, on profiles whose samples are known.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "convert/export/formats.h"
#include "tests/e2e/cli/query_fixture.h"
#include "tests/support/built_profile.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"
#include "tests/support/seeded_property.h"
#include "tests/support/trailer_parts.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

JitStacks RandomStacks() {
  JitStacks stacks;
  for (uint32_t pid = 1; pid <= 3; ++pid) stacks.Process(pid, fmt::format("task{}", PickBelow(3)));
  for (uint64_t left = 1 + PickBelow(20); left > 0; --left) {
    std::vector<uint64_t> functions(1 + PickBelow(4));
    for (uint64_t& function : functions) function = PickBelow(5);
    stacks.Add(1 + PickBelow(3), functions, 1 + PickBelow(1000));
  }
  return stacks;
}

Weights SumOf(Weights sum, const Weights& other) {
  for (const auto& [key, weight] : other) sum[key] += weight;
  return sum;
}

TEST_F(Queries, MergingEqualsTheSumOfThePartsInAnyOrder) {
  CheckSeededProperty(6, [this] {
    for (const char* name : {"a", "b", "c"}) Keep(name, RandomStacks(), PickBelow(7));
    const Weights sum = SumOf(SumOf(Folded("a"), Folded("b")), Folded("c"));
    RC_ASSERT(Folded("a b c") == sum);
    RC_ASSERT(Folded("c a b") == sum);
    RC_ASSERT(Top("a b c") == Top("b c a"));
    RC_ASSERT(TopColumn("a b", "total") == SumOf(TopColumn("a", "total"), TopColumn("b", "total")));
  });
}

TEST_F(Queries, ASelectionAndItsComplementAddUpToTheWhole) {
  CheckSeededProperty(6, [this] {
    Keep("a", RandomStacks());
    const std::string time = fmt::format("+{}s", PickBelow(12));
    const Weights whole = Folded("a");
    for (const auto& [one, other] : {std::pair("--to " + time, "--from " + time),
                                     {"--pid 1", "--tid 2,3"},
                                     {"--comm task1", "--comm '^(?!task1)'"}}) {
      const Weights part = Folded("a " + one);
      RC_ASSERT(SumOf(part, Folded("a " + other)) == whole);
      if (part.empty()) continue;
      Answer("convert a --format pack -o part.tar.zst " + one);
      RC_ASSERT(Folded("part.tar.zst") == part);
    }
    Weights with_f2 = whole;
    std::erase_if(with_f2,
                  [](const auto& row) { return row.first.find(";f2") == std::string::npos; });
    RC_ASSERT(Folded("a --focus '^f2$'") == with_f2);
  });
}

TEST_F(Queries, AProfileComparedWithItselfShowsNoChange) {
  CheckSeededProperty(6, [this] {
    Keep("a", RandomStacks());
    const nlohmann::json top =
        Top(PickBelow(2) == 0 ? "a --base a" : "a --base a --base a --shares");
    for (const nlohmann::json& row : top["rows"]) {
      RC_ASSERT(row["base_self"] == row["self"]);
      RC_ASSERT(row["base_total"] == row["total"]);
      RC_ASSERT(row["within_noise"] == true);
    }
    RC_ASSERT(Run(Quote(UnwindfsPath()) +
                  " convert a --base a -o d.folded && awk '$2 != $3 || NF != 3' d.folded")
                  .out.empty());
  });
}

TEST_F(Queries, TopCountsRecursionOnceAndGroupsAsAsked) {
  KeepTwoTasks("d/a.data");
  KeepTwoTasks("d/e/b.data", kTwoPmUtcNs + 900 * kSecond);
  EXPECT_THAT(TopColumn("d/a.data", "total"),
              ElementsAre(Pair("f0", 70), Pair("f1", 50), Pair("f2", 20), Pair("f3", 40)));
  const nlohmann::json top = Top("d");
  EXPECT_EQ(top["unit"], "nanoseconds");
  EXPECT_EQ(top["total"], 140);
  EXPECT_EQ(top["rows"][0], nlohmann::json({{"name", "f3"}, {"self", 80}, {"total", 80}}));
  EXPECT_THAT(TopColumn("d --by comm", "self"), ElementsAre(Pair("nginx", 40), Pair("redis", 100)));
  EXPECT_THAT(TopColumn("d --by library", "self"), ElementsAre(Pair("[jit]", 140)));
  EXPECT_THAT(TopColumn("d --by recording --focus f2", "self"),
              ElementsAre(Pair("d/a.data", 20), Pair("d/e/b.data", 20)));
}

TEST_F(Queries, TheTableFitsTheTerminal) {
  KeepTwoTasks(std::string(100, 'n'));
  EXPECT_EQ(RunOrDie(fmt::format("COLUMNS=50 {} top --by recording n*n | LC_ALL=C.UTF-8 wc -L",
                                 Quote(UnwindfsPath()))),
            "50\n");
  EXPECT_THAT(Answer("top n*n"), HasSubstr("40 ns  57.1%    40 ns  57.1%  f3\n"));
}

TEST_F(Queries, ProfilesOutsideTheTimeAreNotRead) {
  KeepTwoTasks("d/a.data");
  KeepTwoTasks("d/b.data", kTwoPmUtcNs + 900 * kSecond);
  RunOrDie("truncate -s -9 d/a.data");
  for (const char* from :
       {"2026-12-25T14:15:01", "'2026-12-25 15:15:01+01:00'", "2026-12-25T14:15:00.5Z"}) {
    EXPECT_EQ(Top(fmt::format("d --from {}", from))["total"], 60) << from;
    EXPECT_EQ(Ask(fmt::format("top d --from {}", from)).err, "") << from;
  }
  EXPECT_THAT(Ask("top d --to 2026-12-25T14:15").err, HasSubstr("its trailer is cut short"));
}

TEST_F(Queries, WithoutClockDataTheLastSampleIsAtTheFilesMtime) {
  JitStacks stacks;
  stacks.Process(1, "app").Add(1, {0}, 1).Add(1, {1}, 2).Add(1, {2}, 4);
  stacks.builder.WithoutFeature(perf::Feature::kClockData);
  WriteFile(*this / "raw", stacks.builder.Build());
  RunOrDie("touch -d '2020-02-03 04:05:06 UTC' raw");
  Answer("convert raw -o view; cp view a");
  for (const char* input : {"a", "raw"}) {
    EXPECT_EQ(
        Top(fmt::format("{} --from 2020-02-03T04:05:05 --to 2020-02-03T04:05:06", input))["total"],
        2);
  }
}

TEST_F(Queries, ARecordingCountsOnceInAllItsForms) {
  REQUIRE_FUSE();
  const JitStacks stacks = JitStacks().Process(7'654'321, "app").Add(7'654'321, {0, 1}, 5);
  Keep("d/view.data", stacks);
  WriteFile(*this / "d/pack.tar.zst", BuiltProfile(stacks.builder).Export("pack"));
  WriteFile(*this / "d/raw", stacks.builder.Build());
  WriteFile(*this / "d/notes.txt", "not a profile");
  RunOrDie("ln -s view.data d/again.data; cp d/view.data d/copy.data");
  Answer("convert d/view.data --policy anonymous -o d/anonymous.data");
  Answer("convert d/view.data --names off -o d/bare.data");
  WriteFile(*this / "root/tmp/perf-7654321.map",
            fmt::format("{:x} 100 f0\n{:x} 100 f1\n", kBuiltJitStart, kBuiltJitStart + 256));
  const Mount mount(*this / "d", "symfs=" + *this / "root");
  EXPECT_THAT(Folded("d --symfs root"), ElementsAre(Pair("app;f0;f1", 5)));
  EXPECT_EQ(Top(mount.path() + " --to 2030-01-01 --from 2020-01-01")["profiles"], 1);
  EXPECT_THAT(Folded(mount.path() + " - < d/view.data"), ElementsAre(Pair("app;f0;f1", 5)));
}

TEST_F(Queries, APartIsNotAddedToItsWhole) {
  KeepTwoTasks("a");
  Answer("convert a --comm redis -o redis; cp redis copy");
  Answer("convert a --comm nginx -o nginx");
  EXPECT_EQ(Top("redis copy")["total"], 50);
  EXPECT_EQ(Top("redis nginx")["total"], 70);
  for (const char* inputs : {"a redis", "redis a", "nginx a redis"}) {
    EXPECT_EQ(Top(inputs)["total"], 70) << inputs;
  }
}

TEST_F(Queries, APartIsSelectedBeforeItIsHidden) {
  KeepTwoTasks("a");
  Answer("convert a --policy anonymous -o anonymous");
  for (const char* part : {"a --from +2s", "a --from 2026-12-25T14:00:02", "a --pid 11 --focus f3",
                           "a --focus f3 --names off", "anonymous --from +2s"}) {
    Answer(fmt::format("share {} -o part.tar.zst", part));
    Answer("audit --policy anonymous part.tar.zst");
    EXPECT_EQ(Top("part.tar.zst")["total"], 40) << part;
    EXPECT_EQ(Top("part.tar.zst a")["total"], 70) << part;
  }
}

TEST_F(Queries, FilesThatFollowABaseAreTheBases) {
  for (const int hour : {0, 1, 2}) {
    KeepTwoTasks(std::to_string(hour), kTwoPmUtcNs + hour * 3600 * kSecond);
  }
  EXPECT_EQ(Top("0 --base 1 2"), Top("0 --base 1 --base 2"));
  EXPECT_EQ(Top("0 --base 1 --comm redis --shares 2"),
            Top("0 --base 1 --base 2 --comm redis --shares"));
  EXPECT_EQ(Top("--base 1 0 2"), Top("0 2 --base 1"));
}

// Its only sample is at 14:00, and it then waits for that long.
RecordingBuilder OneWait(uint64_t length_ns) {
  JitStacks stacks(kTwoPmUtcNs, {.name = "context-switches", .config = 3});
  stacks.builder.At(kBootNs);
  stacks.Process(1, "app").Add(1, {0}, 1);
  return stacks.builder.At(kBootNs).Switch(true).At(kBootNs + length_ns).Switch(false);
}

TEST_F(Queries, AWaitIsSelectedAfterItsSampleAndIsNoNoise) {
  WriteFile(*this / "d/hang", BuiltProfile(OneWait(60 * kSecond)).File());
  WriteFile(*this / "quick", BuiltProfile(OneWait(kSecond)).File());
  EXPECT_EQ(Top("d --event off-cpu --from 2026-12-25T14:00:20")["total"], 40 * kSecond);
  EXPECT_EQ(Top("d --event off-cpu --base quick")["rows"][0]["within_noise"], false);
}

TEST_F(Queries, ASelectionHasTheRecordingsShareOfLostSamples) {
  JitStacks stacks;
  stacks.Process(1, "many").Process(2, "few").Add(2, {0}, 1);
  for (int sample = 0; sample < 89; ++sample) stacks.Add(1, {1}, 1);
  stacks.builder.Lost(10);
  Keep("a", stacks);
  Answer("convert a --comm few -o few");
  for (const char* command : {"top a", "top a --comm few", "top few", "explain few"}) {
    const CommandResult result = Ask(command);
    EXPECT_THAT(result.out + result.err, testing::ContainsRegex("[ (]10(\\.0)?%")) << command;
  }
}

TEST_F(Queries, AnAnswerThatIsMostlyNamelessSaysWhyAndWhatToDo) {
  Keep("a", JitStacks().Process(1, "app").Add(1, {0}, 1).Add(1, {1}, 9), 1);
  for (const char* command : {"top a", "convert a -o a.folded", "convert a -o a.pb.gz"}) {
    EXPECT_THAT(Ask(command).err,
                AllOf(HasSubstr("90% of the weight has no name"), HasSubstr("JIT")))
        << command;
  }
  EXPECT_EQ(Ask("top a --focus f0").err, "");
}

TEST_F(Queries, AMountConvertsNothingThatEndedBeforeTheTime) {
  REQUIRE_FUSE();
  WriteFile(*this / "d/old.data", JitRecording(2).Build());
  WriteFile(*this / "d/new.data", JitRecording(3).Build());
  RunOrDie("touch -d '3 days ago' d/old.data");
  const Mount mount(*this / "d");
  EXPECT_EQ(Top(mount.path() + " --from -2h")["samples"], 3);
  EXPECT_EQ(mount.Unwinds(), 1);
}

TEST_F(Queries, AFileThatCannotBeReadIsNamedAndSkippedOnlyInADirectory) {
  KeepTwoTasks("d/good.data");
  RunOrDie("head -c 400 d/good.data > d/cut.data; echo text > d/bad.data");
  const CommandResult skipped = Ask("convert d -o out.folded");
  EXPECT_EQ(skipped.status, 1);
  EXPECT_THAT(skipped.err,
              AllOf(HasSubstr("skipped: d/bad.data: "), HasSubstr("skipped: d/cut.data: ")));
  EXPECT_EQ(ReadFile(*this / "out.folded"), Answer("convert d/good.data --format folded -o -"));
  EXPECT_EQ(Ask("convert d/good.data d/bad.data -o none.folded").status, 1);
  EXPECT_NE(Run("test -e none.folded").status, 0);
  EXPECT_THAT(Ask("convert d/good.data --comm redis -o d/good.data").err,
              HasSubstr("never overwritten"));
}

TEST_F(Queries, AnEmptySelectionSaysWhatThereIs) {
  KeepTwoTasks("a");
  for (const char* selection :
       {"top a --comm mysql", "top a --from 2027-01-01", "convert a --pid 9 -o v"}) {
    const CommandResult empty = Ask(selection);
    EXPECT_EQ(empty.status, 1);
    EXPECT_THAT(empty.err,
                AllOf(HasSubstr("2026-12-25 14:00:00 to 2026-12-25 14:00:02"),
                      HasSubstr("redis (pid 11), nginx (pid 22)"), HasSubstr("cpu-clock")));
  }
  EXPECT_NE(Run("test -e v").status, 0);
}

TEST_F(Queries, WrongUsageShowsWhatIsAccepted) {
  KeepTwoTasks("d/a");
  KeepTwoTasks("d/b", kTwoPmUtcNs + 900 * kSecond);
  for (const auto& [arguments, hint] :
       {std::pair("top d --from teatime", "+1.5s"),
        {"top d --to 2026-02-30", "14:00 (today)"},
        {"top d --focus 'a('", "regular expression"},
        {"top d --pid redis", "812,813"},
        {"top d --from 15:00 --to 14:00", "before --to"},
        {"convert d/a d/b -o v", "hold several profiles"},
        {"convert d -o v", "hold several profiles"},
        {"convert d/a --base d/a --format script -o v", "--base is for"}}) {
    const CommandResult usage = Ask(arguments);
    EXPECT_EQ(usage.status, 2) << arguments;
    EXPECT_THAT(usage.err, HasSubstr(hint));
  }
}

TEST_F(Queries, EventsWithDifferentUnitsAreNeverAdded) {
  Keep("clock", JitStacks().Process(1, "app").Add(1, {0}, 1));
  Keep("task", JitStacks(kTwoPmUtcNs, {.name = "task-clock:u", .config = 1})
                   .Process(1, "app")
                   .Add(1, {0}, 2));
  Keep("faults", JitStacks(kTwoPmUtcNs, {.name = "page-faults", .config = 2})
                     .Process(1, "app")
                     .Add(1, {0}, 4));
  Keep("user-faults", JitStacks(kTwoPmUtcNs, {.name = "page-faults:u", .config = 2})
                          .Process(1, "app")
                          .Add(1, {0}, 8));
  EXPECT_EQ(Top("faults user-faults --event page-faults")["total"], 12);
  EXPECT_EQ(Top("clock task")["total"], 3);
  for (const char* mixed :
       {"top clock faults", "top clock --base faults", "convert faults task -o f.svg",
        "convert clock --base faults -o f.pb.gz", "top faults user-faults"}) {
    const CommandResult refused = Ask(mixed);
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, AllOf(HasSubstr("page-faults"), HasSubstr("--event")));
  }
}

TEST_F(Queries, ASelectedViewRevealsNothingOfTheOtherTasks) {
  RecordingBuilder builder;
  builder.Event({.name = "sched:sched_switch",
                 .type = perf::kTypeTracepoint,
                 .config = 77,
                 .sample_type = kFramePointerLayout | perf::kSampleRaw | perf::kSampleCgroup});
  builder.RawFeature(
      perf::Feature::kTracingData,
      BuildTracingData({{.id = 77,
                         .system = "sched",
                         .name = "sched_switch",
                         .fields = "\tfield:char next_comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
                                   "\tfield:pid_t next_pid;\toffset:24;\tsize:4;\tsigned:1;\n"}},
                       {.process_names = "3141592 SECRET-PARENT\n"}));
  const std::string raw = Pack().U64(77).String("SECRET-PARENT", 16).U32(3'141'592).str();
  builder.Task(3'141'592).Comm("SECRET-PARENT").Cgroup(5, "/SECRET-CGROUP").Cgroup(6, "/kept");
  builder.Mmap("/lib/shared.so", 0x1000, 0x1000, {.build_id = "0a0b0c0d"});
  builder.Mmap("/SECRET-LIBRARY", 0x3000, 0x1000, {.build_id = "5345435245542d4944"});
  builder.Sample(
      {.ip = 0x3008, .callchain = {perf::kContextUser, 0x3008}, .raw = raw, .cgroup = 5});
  builder.Fork(42).Task(42).Comm("child");
  builder.Sample(
      {.ip = 0x1008, .callchain = {perf::kContextUser, 0x1008}, .raw = raw, .cgroup = 6});
  builder.Switch(true, 3'141'592).Exit().Task(3'141'592).Switch(false, 42).Lost(3).Exit();
  WriteFile(*this / "raw", builder.Build());

  Answer("convert raw --from +1ns -o later");
  EXPECT_EQ(ReadFile(*this / "later").find("SECRET"), std::string::npos);
  Answer("convert raw --pid 42 -o view");
  Answer("convert raw --pid 42 --format pack -o pack.tar.zst");
  Answer("audit view");
  const std::string all =
      RunOrDie("cat view; zstdcat pack.tar.zst") + TrailerParts::Of(ReadFile(*this / "view")).body;
  for (const std::string& secret :
       {std::string("SECRET"), std::string("3141592"), Pack().U32(3'141'592).str()}) {
    EXPECT_EQ(all.find(secret), std::string::npos) << secret;
  }
  EXPECT_THAT(ReadFile(*this / "view"), HasSubstr("/kept"));
  EXPECT_THAT(Folded("view"), ElementsAre(Pair("child;shared.so+0x8", 1)));
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.is_option || format.name == "cpu-pprof") continue;  // That needs a CPU event.
    Answer(fmt::format("convert raw --comm child --format {0} -o {0}", format.name));
  }
  EXPECT_THAT(ReadFile(*this / "script"), AllOf(HasSubstr("child"), Not(HasSubstr("SECRET"))));
}

TEST_F(Queries, ASelectedViewKeepsTheWeightsOfASampledGroup) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kPlainLayout | perf::kSampleRead,
                 .read_format = perf::kReadGroup | perf::kReadId});
  builder
      .Event({.name = "page-faults",
              .config = 2,
              .sample_type = kPlainLayout | perf::kSampleRead,
              .read_format = perf::kReadGroup | perf::kReadId})
      .On(0);
  for (const auto& [pid, count] : {std::pair(1, 10), {2, 110}, {1, 1110}}) {
    builder.Task(pid).Sample(
        {.ip = 0x1000,
         .counts = {static_cast<uint64_t>(count), static_cast<uint64_t>(count / 10)}});
  }
  WriteFile(*this / "raw", builder.Build());
  Answer("convert raw --pid 1 -o view");
  EXPECT_EQ(Top("view")["total"], 1010);
  Answer("convert raw --event page-faults -o faults");
  EXPECT_EQ(Top("faults")["total"], 111);
}

}  // namespace
}  // namespace unwindfs
