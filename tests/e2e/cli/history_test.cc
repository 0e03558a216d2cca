// Questions about a directory of windows: time, periods, and the sums that the index keeps.
#include <fmt/chrono.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <ctime>
#include <string>
#include <vector>

#include "tests/e2e/cli/query_fixture.h"
#include "tests/support/mount.h"
#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr uint64_t kMinute = 60 * kSecond;

// Minutes count from 14:00 UTC on 2026-12-25.
uint64_t AtMinute(uint64_t minute) { return kTwoPmUtcNs + minute * kMinute; }
std::string MinuteAs(uint64_t minute, const char* format) {
  return fmt::format(fmt::runtime(format),
                     fmt::gmtime(static_cast<std::time_t>(AtMinute(minute) / kSecond)));
}
std::string WindowPath(uint64_t minute) { return MinuteAs(minute, "d/{:%Y-%m-%d/%H%M%S}.data"); }
std::string MinuteText(uint64_t minute) { return MinuteAs(minute, "{:%Y-%m-%dT%H:%M:%SZ}"); }

class History : public Queries {
 protected:
  void KeepWindow(uint64_t minute, uint64_t minutes, const JitStacks& stacks) {
    WriteFile(
        *this / WindowPath(minute),
        BuiltProfile(stacks.builder).AsWindow(AtMinute(minute), AtMinute(minute + minutes)).File());
  }
  // Of half an hour, with so many samples in f1 and in f2.
  void KeepLoad(uint64_t minute, int in_f1, int in_f2) {
    JitStacks stacks(AtMinute(minute));
    stacks.Process(1, "app");
    for (int sample = 0; sample < in_f1 + in_f2; ++sample)
      stacks.Add(1, {0, sample < in_f1 ? 1U : 2U}, 1000);
    KeepWindow(minute, 30, stacks);
  }
  // It may cross an hour or a day.
  void KeepRandomWindow(uint64_t minute) {
    JitStacks stacks(AtMinute(minute));
    stacks.builder.TextFeature(perf::Feature::kHostname, fmt::format("host{}", PickBelow(2)));
    for (uint32_t pid = 1; pid <= 2; ++pid)
      stacks.Process(pid, fmt::format("task{}", PickBelow(3)));
    const std::vector<uint64_t> common = {PickBelow(5), PickBelow(5)};
    for (uint64_t left = PickBelow(8); left > 0; --left) {
      std::vector<uint64_t> functions(1 + PickBelow(4));
      for (uint64_t& function : functions) function = PickBelow(5);
      for (uint64_t repeats = 1 + PickBelow(40); repeats > 0; --repeats) {
        stacks.Add(1 + left % 2, left % 3 == 0 ? common : functions, 1000 + left / 4);
      }
    }
    KeepWindow(minute, 5, stacks);
  }
  int CachedFiles(const std::string& cache = ".local/state/unwindfs") {
    return std::stoi(RunOrDie(fmt::format("ls {}/views 2>/dev/null | wc -l", cache)));
  }
  // How many profiles it opens.
  int Opened(const std::string& arguments) {
    return std::stoi(
        Run(fmt::format("TZ=UTC {} top {} --log-level debug 2>&1 | grep -c ': opening '",
                        Quote(UnwindfsPath()), arguments))
            .out);
  }
};

TEST_F(History, MoreTrafficIsNoChangeAndAGapIsNotIdle) {
  KeepLoad(0, 100, 300);
  KeepLoad(30, 0, 0);
  KeepLoad(90, 400, 1200);
  const nlohmann::json top = Top("d --by time --step 30m --focus f1");
  EXPECT_EQ(top["changed_at"], nullptr);
  const auto row = [](uint64_t minute, int total, int all, uint64_t recorded_ns) {
    return nlohmann::json{{"name", MinuteText(minute)},
                          {"self", total},
                          {"total", total},
                          {"all", all},
                          {"recorded_ns", recorded_ns}};
  };
  EXPECT_THAT(top["rows"],
              ElementsAre(row(0, 100'000, 400'000, 30 * kMinute), row(30, 0, 0, 30 * kMinute),
                          row(60, 0, 0, 0), row(90, 400'000, 1'600'000, 30 * kMinute)));
  EXPECT_THAT(Answer("top d --step 30m --focus f1"),
              ContainsRegex("14:00 [^\n]* 25.0%  \u2588[^\n]*\n[^\n]*14:30 [^\n]*idle\n[^\n]*15:00 "
                            "no recording\n.*no clear change"));
  EXPECT_EQ(Top("d --by time")["step_ns"], 5 * kMinute);
  EXPECT_EQ(Top("d --by time -n 2")["step_ns"], 60 * kMinute);
  EXPECT_THAT(Ask("top d --step 1ms").err, HasSubstr("longer --step"));
}

TEST_F(History, StepsCoverTheRangeThatWasAskedFor) {
  KeepLoad(60, 1, 2);
  const std::string range = "d --from 2026-12-25T14:00 --to 2026-12-25T16:30";
  EXPECT_THAT(TopColumn(range + " --step 30m", "recorded_ns"),
              ElementsAre(Pair(MinuteText(0), 0), Pair(MinuteText(30), 0),
                          Pair(MinuteText(60), 30 * kMinute), Pair(MinuteText(90), 0),
                          Pair(MinuteText(120), 0)));
  EXPECT_EQ(Top(range + " --by time")["rows"].size(), 30);
  EXPECT_THAT(Answer("top --step 1h " + range),
              ContainsRegex("14:00 no recording\n.*16:00 no recording\n$"));
}

TEST_F(History, TheCommandThatItPrintsComparesBeforeWithAfter) {
  for (uint64_t step = 0; step < 6; ++step) KeepLoad(step * 30, step < 4 ? 100 : 200, 300);
  RunOrDie("mv d \"it's d\"");
  const std::string question = "\"it's d\" --by time --step 30m --focus f1 --comm 'a[p]'";
  EXPECT_EQ(Top(question)["changed_at"], MinuteText(120));
  const std::string text = Answer("top " + question);
  EXPECT_THAT(text, HasSubstr("changed at 2026-12-25 16:00, from 25.0% to 40.0%"));
  EXPECT_THAT(
      Answer(text.substr(text.rfind("unwindfs top") + 9)),
      AllOf(HasSubstr("of 2 profiles\nbase"), ContainsRegex("\\+15.0% +25.0% +40.0% [^\n]*f1\n")));
}

TEST_F(History, AWaitIsSharedAmongItsSteps) {
  JitStacks stacks(kTwoPmUtcNs, {.name = "context-switches", .config = 3});
  stacks.builder.At(kBootNs);
  stacks.Process(1, "app").Add(1, {0}, 1);
  stacks.builder.At(kBootNs).Switch(true).At(kBootNs + 150 * kSecond).Switch(false);
  Keep("a", stacks);
  EXPECT_THAT(TopColumn("a --event off-cpu --step 1m --from 2026-12-25T14:00:20", "total"),
              ElementsAre(Pair(MinuteText(0), 40 * kSecond), Pair(MinuteText(1), kMinute),
                          Pair(MinuteText(2), 30 * kSecond)));
}

TEST_F(History, TwoPeriodsAreComparedButNotOneWithItself) {
  KeepLoad(0, 1, 2);
  KeepLoad(60, 4, 8);
  const std::string periods =
      "d --from '25 Dec 2026 3pm' --base-from 2026-12-25 --base-to 2026-12-25T15:00";
  EXPECT_THAT(TopColumn(periods, "base_self"),
              ElementsAre(Pair("f0", 0), Pair("f1", 1000), Pair("f2", 2000)));
  EXPECT_EQ(Top(periods)["total"], 12'000);
  EXPECT_EQ(Answer("convert --format folded -o - " + periods),
            "app;f0;f1 1000 4000\napp;f0;f2 2000 8000\n");
  const CommandResult same = Ask("top d --base-from 2026-12-01");
  EXPECT_EQ(same.status, 1);
  EXPECT_THAT(same.err, HasSubstr("with itself"));
}

TEST_F(History, OtherDaysAreNotListedUnlessNamesMislead) {
  for (uint64_t day = 0; day < 5; ++day) KeepLoad(day * 1440, 1, 1);
  const std::string hour = "d --from 2026-12-28T14:00 --to 2026-12-28T15:00";
  EXPECT_EQ(Opened(hour + " --cache-size 0"), 3);  // The one before it twice.
  EXPECT_THAT(Ask("top d --from 2027-01-01").err, HasSubstr("2026-12-25 14:00:00 to 2026-12-29"));
  EXPECT_THAT(Ask("convert " + hour + " -o d/2026-12-25/140000.data").err,
              HasSubstr("never overwritten"));
  // As if they were named in the local time of Tokyo.
  RunOrDie("for day in d/*; do mv $day/140000.data $day/230000.data; done");
  EXPECT_EQ(Top(hour)["total"], 2000);
}

TEST_F(History, SumsStandForWindowsAndFollowThem) {
  for (const uint64_t minute : {0, 30, 60, 1440, 1500}) KeepLoad(minute, 1, 2);
  EXPECT_EQ(Opened("d"), 5);
  EXPECT_EQ(CachedFiles(), 6);  // Four hours and two days.
  for (const char* other : {"--focus f1", "--by line", "--by pid", "--by recording", "--step 1h",
                            "--callers f1", "--by cgroup --comm app"}) {
    EXPECT_EQ(Opened(std::string("d ") + other), 0) << other;
  }
  KeepLoad(30, 10, 20);
  EXPECT_EQ(Opened("d"), 2);
  EXPECT_EQ(Top("d")["samples"], 42);
  RunOrDie("rm -r d/2026-12-25");
  EXPECT_EQ(Top("d")["samples"], 6);
  EXPECT_EQ(CachedFiles(), 3);
  Answer("cache verify");
  RunOrDie("rm -r d");
  Answer("cache prune");
  EXPECT_EQ(CachedFiles(), 0);
}

TEST_F(History, SumsStayWithinTheCacheSize) {
  for (uint64_t hour = 0; hour < 12; ++hour) KeepLoad(hour * 60, 1, 2);
  EXPECT_EQ(Top("d --cache c --cache-size 1K")["samples"], 36);
  EXPECT_GT(CachedFiles("c"), 0);
  EXPECT_LE(std::stoi(RunOrDie("cat c/views/* | wc -c")), 1024);
  EXPECT_EQ(Top("d --cache-size 0")["samples"], 36);
  EXPECT_NE(Run("test -e .local").status, 0);
}

TEST_F(History, SumsShowNothingThatTheCallerMayNotRead) {
  REQUIRE(geteuid() == 0, "root");
  KeepLoad(0, 1, 0);
  KeepLoad(30, 0, 2);
  RunOrDie(fmt::format(
      "chmod -R a+rX .; cp {} unwindfs; mkdir home; chown 65534 home; chown :4242 {}; chmod 640 {}",
      Quote(UnwindfsPath()), WindowPath(30), WindowPath(30)));
  const std::string top = " env HOME=$PWD/home ./unwindfs top d";
  EXPECT_THAT(RunOrDie(top), HasSubstr("f2"));
  EXPECT_NE(Run("test -e home/.local").status, 0);
  EXPECT_THAT(RunOrDie("setpriv --reuid 65534 --regid 65534 --groups 4242" + top), HasSubstr("f2"));
  EXPECT_EQ(CachedFiles("home/.local/state/unwindfs"), 1);
  const CommandResult outsider = Run("setpriv --reuid 65534 --regid 65534 --clear-groups" + top);
  EXPECT_THAT(outsider.out, AllOf(HasSubstr("f1"), Not(HasSubstr("f2"))));
  EXPECT_THAT(outsider.err, HasSubstr("Permission denied"));
}

TEST_F(History, SumsOfAMountFollowItsViews) {
  REQUIRE_FUSE();
  KeepLoad(0, 1, 2);
  KeepLoad(30, 1, 2);
  const Mount mount(*this / "d");
  EXPECT_EQ(Top(mount.path()), Top("d"));
  EXPECT_EQ(Opened(mount.path() + " --by comm"), 0);
  RunOrDie("cp -p " + WindowPath(30) + " was");
  KeepLoad(30, 2, 1);
  RunOrDie("touch -r was " + WindowPath(30));
  EXPECT_EQ(Top(mount.path()), Top("d"));
}

std::string RandomQuestion(const std::vector<uint64_t>& minutes) {
  const auto one_of = [](const std::vector<std::string>& words) {
    return words[PickBelow(words.size())];
  };
  const auto time = [&] { return MinuteText(minutes[PickBelow(minutes.size())] + PickBelow(3)); };
  const std::string by = one_of({"", "--by line", "--by library", "--by pid", "--by host",
                                 "--by comm", "--by recording", "--callers f1", "--callees f2",
                                 "--by time", "--step 1h", "--step 1d", "--step 7m"});
  const std::string range =
      one_of({"", "", "--from " + time(), "--to " + time(), "--from 2026-12-26"});
  const bool may_compare = by.find("time") == std::string::npos && !by.starts_with("--step");
  return fmt::format("d {} {} {} {}", by, range,
                     one_of({"", "", "--focus f3", "--comm task1", "--pid 2", "--host 0"}),
                     may_compare && PickBelow(4) == 0
                         ? "--shares --base-to 2026-12-27 --base-from " + time()
                         : "");
}

TEST_F(History, EveryAnswerIsTheSameWithAndWithoutSums) {
  CheckSeededProperty(5, [this] {
    RunOrDie("rm -rf d c; touch file");
    // Around 15:00, midnight and the next noon.
    const std::vector<uint64_t> minutes = {0, 5, 58, 63, 540, 598, 603, 660, 1320, 1325};
    for (const uint64_t minute : minutes) KeepRandomWindow(minute);
    Ask("top d --cache c");
    for (int turn = 0; turn < 10; ++turn) {
      const uint64_t minute = minutes[PickBelow(minutes.size())];
      const std::vector<std::string> changes = {
          "true",
          "true",
          "rm " + WindowPath(minute),
          "cp " + WindowPath(minute) + " d/copy.data",
          "truncate -s -9 " + WindowPath(minute),
          "for f in c/views/*; do printf x | dd of=$f bs=1 seek=60 conv=notrunc; done",
          "rm c/views/[0-7]*",
          "rm -f c/index.db-*; yes | head -c 40000 > c/index.db"};
      if (PickBelow(3) == 0) KeepRandomWindow(minute);
      Run(changes[PickBelow(changes.size())]);
      const std::string question = "top --json " + RandomQuestion(minutes);
      const CommandResult plain = Ask(question + " --cache-size 0");
      for (const char* cache : {"c", "c", "file/c"}) {
        const CommandResult summed = Ask(fmt::format("{} --cache {}", question, cache));
        // The command that compares has the options that were given.
        const auto answer = [](const std::string& text) {
          nlohmann::json json = nlohmann::json::parse(text.empty() ? "{}" : text);
          json.erase("compare");
          return json.dump();
        };
        RC_LOG() << question << " --cache " << cache << "\n";
        RC_ASSERT(answer(summed.out) == answer(plain.out));
        RC_ASSERT(summed.status == plain.status);
      }
    }
  });
}

// A profile that is named by itself is never added to another before its rows are counted.
TEST_F(History, SumsGiveWhatTheirProfilesGiveOneByOne) {
  CheckSeededProperty(3, [this] {
    const std::vector<uint64_t> minutes = {0, 5, 58, 63, 598, 603, 660};
    for (const uint64_t minute : minutes) KeepRandomWindow(minute);
    Ask("top d");
    for (int turn = 0; turn < 10; ++turn) {
      const std::string question = RandomQuestion(minutes);
      const auto rows = [this](const std::string& arguments) {
        const std::string text = Ask("top --json " + arguments).out;
        return text.empty() ? text : nlohmann::json::parse(text)["rows"].dump();
      };
      RC_LOG() << question << "\n";
      RC_ASSERT(rows(question) == rows("d/*/*" + question.substr(1)));
    }
  });
}

}  // namespace
}  // namespace unwindfs
