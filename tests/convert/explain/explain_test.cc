#include "convert/explain/explain.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "convert/explain/advice.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

// 100 stacks, of which `count` stop in one library.
profile::Report ReportWith(Stop stop, uint64_t count,
                           profile::LibraryReport library = {.path = "/opt/app"}) {
  profile::Report report{.arch = "x86_64", .samples = 150, .stack_copy_bytes = 8192};
  report.stops[Stop::kNoUserStack] = 50;
  report.stops[Stop::kReachedRoot] = 100 - count;
  report.stops[stop] += count;
  library.stops[stop] = count;
  if (stop == Stop::kStackCopyExhausted) report.outgrown_by_copy_bytes[8192] = count;
  report.libraries = {library};
  return report;
}

TEST(Explain, SuggestsALargerCopyThatPerfAccepts) {
  profile::Report report = ReportWith(Stop::kStackCopyExhausted, 41);
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("59% of those reach a root"));
  EXPECT_THAT(
      explain::ExplainText(report),
      HasSubstr("41% of stacks outgrew the 8 KiB copy: record with --call-graph dwarf,32768"));
  report.outgrown_by_copy_bytes = {{32768, 41}};
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("dwarf,65528"));
  report.outgrown_by_copy_bytes = {{65528, 41}};
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("--call-graph fp"));
}

TEST(Explain, HasAdviceForEveryWayToStopShort) {
  for (size_t index = 0; index < kStopCount; ++index) {
    const auto stop = static_cast<Stop>(index);
    const bool is_loss = stop != Stop::kReachedRoot && stop != Stop::kNoUserStack;
    EXPECT_EQ(explain::Advice(ReportWith(stop, 7)).size(), is_loss ? 1 : 0) << StopName(stop);
  }
}

TEST(Explain, NamesAMissedBinaryAndItsBuildId) {
  const profile::Report report = ReportWith(Stop::kNoBinary, 30,
                                            {.path = "/opt/app",
                                             .build_id = BuildId(AsBytes("\xab\xcd")),
                                             .status = BinaryStatus::kChanged});
  EXPECT_THAT(explain::ExplainText(report),
              HasSubstr("30% of stacks stop in /opt/app, which may have changed"));
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("build id abcd"));
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("cache forget"));
  EXPECT_THAT(explain::MissedBinariesWarning(report), HasSubstr("/opt/app (changed)"));
  EXPECT_EQ(explain::MissedBinariesWarning(ReportWith(Stop::kNoUnwindInfo, 30)), "");
}

TEST(Explain, CallsASuppliedBinaryUnverified) {
  EXPECT_THAT(explain::ExplainText(ReportWith(Stop::kReachedRoot, 0,
                                              {.path = "/a", .status = BinaryStatus::kUnverified})),
              HasSubstr("/a is unverified"));
}

TEST(Explain, SaysWhenThereIsNothingToUnwind) {
  EXPECT_THAT(explain::ExplainText({.samples = 3}), HasSubstr("--call-graph dwarf"));
  EXPECT_TRUE(nlohmann::json::parse(explain::ReportJson({}))["root_share"].is_null());
}

TEST(Explain, NeverRoundsALossAway) {
  EXPECT_EQ(explain::ShareText(99'999, 100'000), "99.9%");
  EXPECT_EQ(explain::ShareText(1, 100'000), "<0.1%");
}

TEST(Explain, KeepsAHostilePathAsText) {
  const profile::Report report = ReportWith(
      Stop::kNoBinary, 1, {.path = "/a\x1b[2J\n\"\xff", .status = BinaryStatus::kMissing});
  EXPECT_THAT(explain::ExplainText(report) + explain::MissedBinariesWarning(report),
              Not(HasSubstr("\x1b")));
  EXPECT_EQ(nlohmann::json::parse(explain::ReportJson(report))["libraries"][0]["path"],
            "/a\x1b[2J\n\"\xef\xbf\xbd");
}

TEST(ReportJson, HasThePromisedKeys) {
  auto json = nlohmann::json::parse(explain::ReportJson(
      ReportWith(Stop::kNoBinary, 25, {.path = "/a", .status = BinaryStatus::kMissing})));
  EXPECT_EQ(json["samples"], 150);
  EXPECT_EQ(json["root_share"], 0.75);
  EXPECT_EQ(json["stops"]["no_binary"], 25);
  EXPECT_EQ(
      json["libraries"][0],
      R"({"path": "/a", "build_id": null, "status": "missing", "stops": {"no_binary": 25}})"_json);
  EXPECT_FALSE(json.contains("error"));
  EXPECT_EQ(nlohmann::json::parse(explain::FailureJson("cut short"))["error"], "cut short");
}

}  // namespace
}  // namespace unwindfs
