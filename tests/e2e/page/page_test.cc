// The page and the flame graph, in a real browser. Each test here makes the inputs, and the
// function of checks.py that it names uses them as a reader would.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/export/stack_tree.h"
#include "tests/e2e/page/given_profile.h"
#include "tests/support/built_profile.h"
#include "tests/support/or_die.h"
#include "tests/support/perf_tools.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

class Page : public testing::Test, protected PerfSandbox {
 protected:
  void SetUp() override {
    REQUIRE_TOOL("chromium");
    REQUIRE_TOOL("chromedriver");
    REQUIRE(Shell("/usr/bin/python3 -c 'import selenium'").status == 0, "python3-selenium");
  }

  void Check(const std::string& function) {
    const CommandResult result = PerfSandbox::Run(fmt::format(
        "PYTHONPATH={} /usr/bin/python3 -B {} {} {}", Quote(SourcePath("tests/support")),
        Quote(SourcePath("tests/e2e/page/checks.py")), function, Quote(UnwindfsPath())));
    EXPECT_EQ(result.status, 0) << result.out << result.err;
  }

  // Three seconds of a shop. From `slow_from_ms` on, it compresses far more.
  static GivenProfile Shop(const std::string& host, uint64_t date_s, uint64_t slow_from_ms) {
    const std::vector<std::vector<std::string>> stacks = {
        {"main@5", "serve@20", "parse@30", "lex@40"},
        {"main@5", "serve@20", "parse@31", "parse@31", "parse@30", "lex@41|peek@50"},
        {"main@5", "serve@20", "parse@32", "block@60", "parse@32", "block@61", "parse@33"},
        {"main@5", "serve@21", "render@70|escape@80"},
        {"main@5", "serve@21", "render@71", "lex@40"},
        {"main@6", "_Z4findi@90"},
        {"main@6", "_Z4findPKc@95"},
        {"main@5", "serve@22", "z_deflate"}};
    std::mt19937 random(date_s + host.size());
    GivenProfile shop(host, date_s);
    for (uint64_t ms = 0; ms < 3000; ++ms) {
      const bool is_slow = ms >= slow_from_ms && random() % 3 == 0;
      GivenSample sample = {is_slow ? stacks.back() : stacks[random() % stacks.size()]};
      if (random() % 4 == 0) sample.comm = "worker";
      if (random() % 5 == 0) sample.cgroup = 2;
      shop.Add(ms * 1000 + 300, sample);
      sample.event = 1;
      sample.weight = 1 + random() % 9;
      if (random() % 10 == 0) shop.Add(ms * 1000 + 600, sample);
    }
    return shop;
  }

  void WriteShops() {
    WriteFile(*this / "shops/web1.data", Shop("web1", kGivenDateS, 1500).File());
    WriteFile(*this / "shops/web22.data", Shop("web22", kGivenDateS + 1, 500).File());
  }
};

TEST_F(Page, HasTheFiguresOfTopForEverySelection) {
  WriteShops();
  Check("figures");
}

TEST_F(Page, ComparesTwoRangesOrABaseAsTopDoes) {
  WriteFile(*this / "after.data", Shop("web1", kGivenDateS, 1500).File());
  WriteFile(*this / "before.data", Shop("web1", kGivenDateS - 60, 3000).File());
  Check("comparisons");
}

TEST_F(Page, KeepsItsStateInTheAddressAndNeedsNoMouse) {
  WriteShops();
  Check("state_and_keys");
}

TEST_F(Page, SaysWhatItDoesNotKnowAndKeepsNamesAsText) {
  const std::string name = "]]></script><img src=x onerror=window.ran=1>\"'&#\\ %41";
  GivenProfile odd("<b>host", kGivenDateS);
  odd.Add(0, {{"main", name}, 500, "<i>&"})
      .Add(1000, {.frames = {"main", "deep"}, .weight = 200, .inferred = 1})
      .Add(2000, {.frames = {"deep", "deeper"}, .weight = 300, .is_cut = true})
      .Lose(12);
  WriteFile(*this / "odd.data", odd.File());
  WriteFile(*this / "name", name);
  for (const uint64_t hour : {0, 1, 23}) {
    WriteFile(*this / fmt::format("day/{}.data", hour),
              GivenProfile("web1", kGivenDateS + hour * 3600)
                  .Add(0, {{"main"}})
                  .Add(1'800'000'000, {{"main"}})
                  .File());
  }
  constexpr uint64_t kHourNs = 3'600'000'000'000;
  constexpr uint64_t kIdleNs = kGivenDateS * 1'000'000'000 + 6 * kHourNs;
  RecordingBuilder idle;
  idle.Event({.sample_type = kFramePointerLayout}).Task(100).Comm("app");
  WriteFile(*this / "day/6.data", BuiltProfile(idle).AsWindow(kIdleNs, kIdleNs + kHourNs).File());
  WriteFile(*this / "midnight.data", GivenProfile("web1", kGivenDateS + uint64_t{10} * 3600 - 5)
                                         .Add(0, {{"main"}})
                                         .Add(10'000'000, {{"main"}})
                                         .File());
  Check("honesty");
}

TEST_F(Page, SharesAWaitAmongTheCellsThatItLastsThrough) {
  REQUIRE_PERF();
  Compile("waits", ReadFile(SourcePath("tests/e2e/exports/programs/waits.c")), "-O1 -g -pthread");
  REQUIRE(PerfSandbox::Run("perf stat --all-kernel -e context-switches true").status == 0,
          "a perf that may record the kernel");
  RunOrDie(Quote(UnwindfsPath()) + " record --wall -o waits.data -- ./waits");
  Check("waits");
}

TEST_F(Page, MergesTheThinnestStacksPastItsLimitsAndKeepsTotalsExact) {
  std::mt19937 random(1);
  exports::StackTree tree({.nodes = 400, .tallies = 1500});
  profile::Profile last;
  for (uint64_t part = 0; part < 4; ++part) {
    GivenProfile given("web1", kGivenDateS + part * 2);
    for (uint64_t ms = 0; ms < 2000; ++ms) {
      std::vector<std::string> frames = {"main", fmt::format("handler{}", random() % 3)};
      while (random() % 5 != 0) frames.push_back(fmt::format("step{}", random() % 12));
      given.Add(ms * 1000, {frames});
    }
    WriteFile(*this / fmt::format("parts/{}.data", part), given.File());
    last = OrDie(OpenProfile(given.File()));
    OrDie(profile::ReadSamples(last, profile::ProfileDetail::kSamples));
    tree.Add(last, {0, 1});
  }
  const UniqueFd page = MemoryFileWith("");
  OrDie(exports::FormatNamed(exports::kPage)
            .write_file({.profile = last, .tree = &tree}, page.get()));
  EXPECT_LE(tree.nodes.size(), 400);
  EXPECT_LE(tree.tallies.size(), 1500);
  WriteFile(*this / "report.html", ReadFd(page.get()));
  Check("limits");
}

TEST_F(Page, TheSvgFileZoomsSearchesFoldsAndInverts) {
  const std::string tree =
      "std::_Rb_tree<std::__cxx11::basic_string<char, std::char_traits<char> > >::_M_insert_unique";
  std::vector<std::string> tower = {"main@2"};
  for (int turn = 0; turn < 40; ++turn) tower.insert(tower.end(), {"value", "list"});
  tower.emplace_back("number");
  std::vector<std::string> sliver;
  sliver.reserve(200);
  for (int depth = 0; depth < 200; ++depth) sliver.push_back(fmt::format("s{}", depth));
  GivenProfile app("web1", kGivenDateS);
  app.Add(0, {{"main@1|setup@7", "_Z4findi"}, 2000})
      .Add(1, {{"main@2", "_Z4findPKc@12"}, 1000})
      .Add(2, {.frames = {"main@2", "_Z4findi"}, .weight = 2000, .inferred = 1})
      .Add(3, {{"main@2", tree}, 1500})
      .Add(4, {.frames = {"deep", "z_inflate"}, .weight = 2489, .is_cut = true})
      .Add(5, {tower, 1000})
      .Add(6, {sliver, 10})
      .Add(7, {{"main@2", "rare"}, 1});
  WriteFile(*this / "app.data", app.File());

  GivenProfile wide("web1", kGivenDateS);
  for (uint64_t stack = 0; stack < 20'000; ++stack) {
    wide.Add(stack, {{fmt::format("a{}", stack / 1000), fmt::format("b{}", stack / 40 % 25),
                      fmt::format("c{}", stack % 40)}});
  }
  WriteFile(*this / "wide.data", wide.File());
  Check("picture");
}

TEST_F(Page, TheSvgFileColoursChangesBeyondNoiseAndSwitchesToTheBase) {
  const auto write = [this](const std::string& comm,
                            const std::vector<std::pair<std::vector<std::string>, int>>& stacks) {
    GivenProfile given("web1", kGivenDateS);
    uint64_t after_us = 0;
    for (const auto& [frames, samples] : stacks) {
      for (int i = 0; i < samples; ++i) given.Add(++after_us, {.frames = frames, .comm = comm});
    }
    WriteFile(*this / (comm + ".data"), given.File());
  };
  write("old", {{{"main", "parse"}, 200}, {{"main|draw"}, 200}, {{"main", "gone"}, 100}});
  write("new", {{{"main", "parse"}, 400}, {{"main", "draw"}, 210}, {{"main", "added"}, 390}});
  Check("picture_of_changes");
}

}  // namespace
}  // namespace unwindfs
