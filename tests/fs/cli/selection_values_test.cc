#include "fs/cli/selection_values.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <ctime>

#include "convert/base/pattern.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

constexpr int64_t kOneSecondNs = 1'000'000'000;
constexpr int64_t kNoonUtc = 1'798'200'000;  // On 2026-12-25.

class TimeValues : public testing::Test {
 protected:
  TimeValues() {
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
  }
  ~TimeValues() override {
    unsetenv("TZ");
    tzset();
  }
  static Result<profile::TimeBound> Parse(std::string_view text) {
    return cli::ParseTime(text, kNoonUtc * kOneSecondNs);
  }
};

TEST_F(TimeValues, AreTheSameHoweverTheyAreTyped) {
  for (const char* text :
       {"2026-12-25T14:00:00", "2026-12-25 14:00", "2026-12-25t13:00z", " 14:00:00 ", "14:00\r",
        "2026-12-25T15:00:00+02:00", "2026-12-25 08:00 -0500", "2026-12-25T08:00-05:00",
        "13:00 UTC", "2026-12-25\u00a014:00", "2026-12-25  14:00:00.000",
        "2026\u201312\u201325 14:0"}) {
    const profile::TimeBound bound = OrDie(Parse(text));
    EXPECT_EQ(bound.ns, (kNoonUtc + 3600) * kOneSecondNs) << text;
    EXPECT_FALSE(bound.is_relative);
  }
  for (const char* text :
       {"-2h", "-120m", "-1h 60min", "-7200s", "\u22122H", "-2 h", "-2 hours", "11:00"}) {
    EXPECT_EQ(OrDie(Parse(text)).ns, (kNoonUtc - 7200) * kOneSecondNs) << text;
  }
  EXPECT_EQ(OrDie(Parse("2026-12-25")).ns, (kNoonUtc - 46'800) * kOneSecondNs);
  EXPECT_EQ(cli::FormatTime(OrDie(Parse("2026-07-01T12:00Z")).ns), "2026-07-01 14:00:00");
  EXPECT_EQ(OrDie(Parse("2026-07-01T14:00")).ns, OrDie(Parse("2026-07-01T12:00Z")).ns);
  EXPECT_EQ(OrDie(Parse("+1.5s")).ns, 1'500'000'000);
  EXPECT_TRUE(OrDie(Parse("+1500ms")).is_relative);
}

TEST_F(TimeValues, MayBeInWords) {
  for (const char* text :
       {"yesterday 14:00", "Yesterday at 2pm", "2:00 PM yesterday", "yesterday, 13:00 UTC",
        "thursday 14:00", "last Thu 2 pm", "24 Dec 14:00", "December 24, 2026 at 2:00:00 pm",
        "Thu Dec 24 13:00:00 UTC 2026", "Thu, 24 Dec 2026 14:00:00 +0100", "2026/12/24 14:00",
        "23 hours ago", "now-23h", "@1798117200"}) {
    EXPECT_EQ(Parse(text).value_or(profile::TimeBound()).ns, (kNoonUtc - 23 * 3600) * kOneSecondNs)
        << text;
  }
  for (const auto& [text, time] : {std::pair("today", "2026-12-25 00:00:00"),
                                   {"yesterday noon", "2026-12-24 12:00:00"},
                                   {"12am", "2026-12-25 00:00:00"},
                                   {"friday", "2026-12-25 00:00:00"},
                                   {"last friday", "2026-12-18 00:00:00"},
                                   {"dec 31", "2025-12-31 00:00:00"},
                                   {"an hour ago", "2026-12-25 12:00:00"}}) {
    EXPECT_EQ(cli::FormatTime(Parse(text).value_or(profile::TimeBound()).ns), time) << text;
  }
}

TEST_F(TimeValues, AreRefusedWhenTheyCouldMeanSomethingElse) {
  for (const char* text : {"",
                           "14",
                           "2h",
                           "+5",
                           "-",
                           "25:00",
                           "14:61",
                           "2026-02-30",
                           "2026-13-01",
                           "12/25/2026",
                           "13pm",
                           "today yesterday",
                           "14:00 15:00",
                           "dec 2026",
                           "last",
                           "ago",
                           "30 feb",
                           "14:00 CET",
                           "2026-12-25T",
                           "9999-01-01",
                           "+1e3s",
                           "--2h",
                           "-infs",
                           "now-1M",
                           "1 M ago",
                           "09:00-10:00",
                           "yesterday 9:00-10:00",
                           "2026-12-25 14:00-15:00",
                           "26-12-25"}) {
    EXPECT_FALSE(Parse(text)) << text;
  }
}

TEST(TypedPatterns, MatchTheNameThatTheyWereCopiedFrom) {
  const auto finds = [](std::string_view typed, std::string_view name) {
    std::string pattern;
    OrDie(cli::AddPattern(typed, pattern));
    return OrDie(OrDie(Pattern::Compile(pattern)).IsFoundIn(name));
  };
  for (const char* name : {"gzip+0x4290", "sort<char const*>", "a::{lambda(int)#1}::run",
                           "/system.slice/a\\x2db.service"}) {
    EXPECT_TRUE(finds(name, name)) << name;
  }
  EXPECT_TRUE(finds("(?i)^MAIN", "main_loop"));
  EXPECT_FALSE(finds("^main", "JS:^main"));
  std::string pattern;
  const Result<> refused = cli::AddPattern("a::operator[]", pattern);
  ASSERT_FALSE(refused);
  EXPECT_THAT(refused.error().message, testing::HasSubstr("'a::operator\\[\\]'"));
}

TEST(TaskIds, MayComeFromPidofOrPgrep) {
  for (const char* text : {"1,22", "1, 22", "1 22", "1\n22\n"}) {
    std::vector<uint32_t> ids;
    OrDie(cli::AddTaskIds(text, ids));
    EXPECT_THAT(ids, testing::ElementsAre(1, 22));
  }
  for (const char* text : {",", "-1", "1x", "1.5", "99999999999"}) {
    std::vector<uint32_t> ids;
    EXPECT_FALSE(cli::AddTaskIds(text, ids)) << text;
  }
}

}  // namespace
}  // namespace unwindfs
