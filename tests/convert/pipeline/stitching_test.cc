// Stitching, on stacks that are written out by hand. An ordinary copy holds four callers.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <span>

#include "convert/explain/explain.h"
#include "convert/unwind/stitcher.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/recording_builder.h"
#include "tests/support/shell.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using sanitize::StitchMode;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// A call site for each letter, and 'R' for the root.
uint64_t SiteAddress(char site) {
  return KnownBinary::kBase + (site == 'R' ? 0x340 : 0x100 + site);
}

constexpr uint64_t kStackTop = 0x7ffd'5ec7'0000;
constexpr uint32_t kOrdinaryCopy = 4 * 32;
constexpr uint32_t kAnchorCopy = 16 * 32;

// `callers` is innermost first.
SampleSpec SampleUnder(std::string_view callers, uint32_t copy_bytes) {
  SampleSpec sample{.ip = KnownBinary::kBase + 0x10, .sp = kStackTop - 32 * callers.size()};
  for (const char site : callers.substr(0, copy_bytes / 32)) {
    sample.stack.insert(sample.stack.end(), {kStackTop, 0, 0, SiteAddress(site) + 1});
  }
  return sample;
}

// Each sample's callers, with '|' for the marker of inferred frames.
std::vector<std::string> CallersIn(const ParsedView& view) {
  std::vector<std::string> chains;
  for (const ViewSample& sample : view.samples) {
    std::string& text = chains.emplace_back();
    for (const uint64_t entry : std::span(sample.callchain).subspan(2)) {
      text += entry == perf::kContextUser ? '|'
              : entry == SiteAddress('R') ? 'R'
                                          : static_cast<char>(entry - KnownBinary::kBase - 0x100);
    }
  }
  return chains;
}

class Stitching : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_TOOL("gcc");
    binary_.emplace(dir_ / "libknown.so");
    Restart("unwindfs_anchor");
  }

  void Restart(const std::string& second_event) {
    builder_ = RecordingBuilder();
    builder_.Event({.stack_size = kOrdinaryCopy})
        .Event({.name = second_event, .stack_size = kAnchorCopy});
    binary_->MapInto(builder_);
  }
  void Ordinary(std::string_view callers) {
    builder_.On(0).Sample(SampleUnder(callers, kOrdinaryCopy));
  }
  void Anchor(std::string_view callers) {
    builder_.On(1).Sample(SampleUnder(callers, kAnchorCopy)).On(0);
  }
  ConvertedView View(StitchMode stitch = StitchMode::kAuto) {
    return ConvertOrDie(builder_.Build(), {.view = {.stitch = stitch}});
  }
  void RecordAtRandom(int samples) {
    std::mt19937 random(7);
    for (int i = 0; i < samples; ++i) {
      const std::string callers = std::string("abcdefghijklmR").substr(random() % 9);
      i % 20 == 7 ? Anchor(callers) : Ordinary(callers);
      if (i % 700 == 0) builder_.Comm("renamed").Round();
    }
  }

  TempDir dir_;
  std::optional<KnownBinary> binary_;
  RecordingBuilder builder_;
};

TEST_F(Stitching, ContinuesFromAnchorsBeforeAndAfterAndLeavesThemOut) {
  Anchor("abcdefR");
  Ordinary("zbcdefR");
  Ordinary("klmnopqR");
  Ordinary("stuvwR");
  Anchor("lmnopqR");
  const ConvertedView view = View();
  EXPECT_THAT(CallersIn(view), ElementsAre("zbcd|efR", "klmn|opqR", "stuv"));
  EXPECT_EQ(view.events.size(), 1U);
  EXPECT_THAT(view.bytes, Not(HasSubstr("unwindfs_anchor")));
  EXPECT_THAT(view.bytes, Not(HasSubstr("\xc7\x5e\xfd\x7f")));
  EXPECT_THAT(view.bytes, Not(HasSubstr("\xc6\x5e\xfd\x7f")));

  const auto report = nlohmann::json::parse(explain::ReportJson(view.report));
  EXPECT_EQ(report["samples"], 3);
  EXPECT_EQ(report["stitched"]["samples"], 2);
  EXPECT_EQ(report["stitched"]["frames"], 7);
  EXPECT_EQ(report["stops"]["reached_root"], 2);
  EXPECT_EQ(report["stops"]["stack_copy_exhausted"], 1);
  EXPECT_EQ(report["stack_copy_bytes"], kOrdinaryCopy);
  EXPECT_THAT(view.report.cut_samples.bits, ElementsAre(0b100));
}

TEST_F(Stitching, StopsWhereTwoCallersWithFramesOfOneSizeWereSeen) {
  for (int i = 0; i < 30; ++i) {
    Anchor("abcdexR");
    Ordinary("abcdexR");
    Ordinary("abcdeyR");
  }
  Anchor("eyR");
  EXPECT_THAT(CallersIn(View()), Each("abcd|e"));
}

TEST_F(Stitching, TellsCallersApartByTheirDepth) {
  for (int i = 0; i < 2; ++i) {
    Anchor("abcdxR");
    Anchor("abcdyzR");
  }
  Ordinary("abcdxR");
  Ordinary("abcdyzR");
  EXPECT_THAT(CallersIn(View()), ElementsAre("abcd|xR", "abcd|yzR"));
}

TEST_F(Stitching, TakesAWeakStepBackIfTheChainStaysCut) {
  Anchor("uvR");
  Anchor("uwR");
  Anchor("exR");
  Ordinary("efghijR");
  Ordinary("bcdefghijR");
  Ordinary("zabcdefghijR");
  EXPECT_THAT(CallersIn(View()), ElementsAre("efgh", "bcde", "zabc|de"));
  Anchor("hijR");
  EXPECT_THAT(CallersIn(View()), ElementsAre("efgh|ijR", "bcde|fghijR", "zabc|defghijR"));
}

TEST_F(Stitching, FindsTheDepthOfARecursion) {
  Anchor("aaaaaaaaaaaaR");
  Ordinary("aaaaaaR");
  Ordinary("aaaaaaaaaaaaaaaR");
  EXPECT_THAT(CallersIn(View()), ElementsAre("aaaa|aaR", "aaaa|aaaaaaaaaaaR"));
}

TEST_F(Stitching, BorrowsNothingFromAnotherThreadOrOtherCode) {
  const auto load = [this](const char* path, uint64_t start) {
    builder_.Mmap(path, start, 0x1000);
  };
  const std::map<std::string, std::function<void()>> changes = {
      {"thread", [&] { builder_.Fork(kTestPid, 7).Task(kTestPid, 7); }},
      {"child", [&] { builder_.Fork(9).Task(9); }},
      {"exec", [&] { binary_->MapInto(builder_.Comm("next", /*exec=*/true)); }},
      {"pid reuse",
       [&] { binary_->MapInto(builder_.Exit().Task(1).Fork(kTestPid).Task(kTestPid)); }},
      {"tid reuse", [&] { builder_.Task(kTestPid, 8).Fork(kTestPid, kTestPid).Task(kTestPid); }},
      {"reload in place", [&] { binary_->MapInto(builder_); }},
      {"reload elsewhere", [&] { load("/plugin.so", 0x2'0000); }},
      {"replacement", [&] { load("/other.so", 0x1'0000); }}};
  for (const auto& [name, change] : changes) {
    for (const bool anchor_is_first : {true, false}) {
      Restart("unwindfs_anchor");
      load("/plugin.so", 0x1'0000);
      anchor_is_first ? Anchor("abcdefR") : Ordinary("abcdefR");
      change();
      anchor_is_first ? Ordinary("abcdefR") : Anchor("abcdefR");
      EXPECT_THAT(CallersIn(View()), ElementsAre("abcd")) << name;
    }
  }
}

TEST_F(Stitching, BorrowsAcrossCodeThatIsOnlyAdded) {
  builder_.Mmap("//anon", 0x3'0000, 0x1000);
  Anchor("abcdefR");
  builder_.Mmap("/plugin.so", 0x1'0000, 0x1000).Mmap("//anon", 0x3'0000, 0x2000).Comm("renamed");
  Ordinary("abcdefR");
  EXPECT_THAT(CallersIn(View()), ElementsAre("abcd|efR"));
}

TEST_F(Stitching, InfersNothingWhenOffOrWithoutAnchors) {
  Anchor("abcdefR");
  Ordinary("abcdefR");
  const ConvertedView off = View(StitchMode::kOff);
  EXPECT_THAT(CallersIn(off), ElementsAre("abcd"));
  EXPECT_THAT(explain::ExplainText(off.report), HasSubstr("1 anchors unused"));

  Restart("task-clock");
  Anchor("abcdefR");
  Ordinary("abcdefR");
  const ConvertedView automatic = View();
  EXPECT_THAT(CallersIn(automatic), ElementsAre("abcdefR", "abcd"));
  EXPECT_EQ(nlohmann::json::parse(explain::ReportJson(automatic.report))["stitched"],
            nlohmann::json::parse(R"({"samples": 0, "frames": 0, "estimated_error": null})"));
  const std::string text = explain::ExplainText(automatic.report);
  EXPECT_THAT(text, HasSubstr("stitch=on would continue about 50% of stacks"));
  EXPECT_THAT(text, HasSubstr("outgrew the 128-byte copy"));
  EXPECT_THAT(text, Not(HasSubstr("512-byte")));
  EXPECT_THAT(CallersIn(View(StitchMode::kOn)), ElementsAre("abcdefR", "abcd|efR"));
}

TEST_F(Stitching, KeepsTheMappingsThatAnAnchorEventReported) {
  builder_ = RecordingBuilder();
  builder_.Event({.name = "unwindfs_anchor:u", .stack_size = kAnchorCopy})
      .Event({.sample_type = kDwarfLayout | perf::kSampleCpu, .stack_size = kOrdinaryCopy})
      .Event({.name = "page-faults"})
      .RawFeature(perf::Feature::kGroupDesc, Pack().U32(1).SizedString("g").U32(1).U32(2).str());
  binary_->MapInto(builder_.On(0));
  builder_.Sample(SampleUnder("abcdefR", kAnchorCopy));
  builder_.On(1).Sample(SampleUnder("abcdefR", kOrdinaryCopy));
  const ConvertedView view = View();
  EXPECT_EQ(view.features.at(perf::Feature::kGroupDesc),
            Pack().U32(1).SizedString("g").U32(0).U32(2).str());
  // A view converts to itself, and that takes its mappings.
  EXPECT_THAT(CallersIn(ConvertOrDie(view.bytes)), ElementsAre("abcd|efR"));
}

TEST_F(Stitching, GivesTheSameBytesOnAnyThreadsAndWithoutBinaries) {
  RecordAtRandom(3000);
  const std::string raw = builder_.Build();
  const pipeline::Unwinding stored = View(StitchMode::kOff).unwinding;
  const ConvertedView standard = View();
  const ConvertedView anonymous = ConvertOrDie(raw, AnonymousOptions());
  EXPECT_EQ(standard.report.stops[Stop::kReachedRoot], standard.samples.size());
  EXPECT_EQ(anonymous.report.stitched.frames, standard.report.stitched.frames);
  EXPECT_THAT(anonymous.bytes, Not(HasSubstr(Pack().U64(SiteAddress('R')).str())));
  EXPECT_TRUE(ConvertOrDie(raw, {.threads = 3}).bytes == standard.bytes);
  EXPECT_TRUE(ConvertOrDie(builder_.Build({.pipe = true})).samples == standard.samples);

  WriteFile(binary_->path(), "");
  EXPECT_TRUE(ConvertOrDie(raw, {.threads = 2, .stored = &stored}).bytes == standard.bytes);
  EXPECT_TRUE(ConvertOrDie(raw, {.view = AnonymousOptions().view, .stored = &stored}).bytes ==
              anonymous.bytes);
}

TEST_F(Stitching, EstimatesALowErrorWhereThereIsNone) {
  RecordAtRandom(2000);
  const profile::Report report = View().report;
  EXPECT_GT(report.stitched.trials, 1000U);
  EXPECT_LT(report.stitched.estimated_error.value_or(1), 0.001);
  EXPECT_THAT(explain::ExplainText(report), HasSubstr("Without it, 0% would reach a root"));
  EXPECT_THAT(explain::ExplainText(report), Not(HasSubstr("can go unseen")));
}

TEST_F(Stitching, SaysWhenManyTrialsRestOnFewAnchors) {
  RecordAtRandom(400);
  EXPECT_THAT(explain::ExplainText(View().report),
              HasSubstr("But with only 20 anchors, a rare caller far up the stack can go unseen."));
}

// Each thread has four anchors, and another caller in one sample of ten.
TEST_F(Stitching, EstimatesAHighErrorWhereCallersGoUnseen) {
  std::mt19937 random(3);
  std::vector<std::string> truth;
  for (uint32_t tid = 1; tid <= 150; ++tid) {
    builder_.Task(kTestPid, tid);
    for (int i = 0; i < 20; ++i) {
      const std::string callers = random() % 10 == 0 ? "abcdefghyR" : "abcdefghxR";
      i % 5 == 2 ? Anchor(callers) : Ordinary(truth.emplace_back(callers));
    }
  }
  const ConvertedView view = View();
  const std::vector<std::string> chains = CallersIn(view);
  double wrong = 0;
  for (size_t i = 0; i < chains.size(); ++i) {
    std::string chain = chains[i];
    std::erase(chain, '|');
    wrong += truth[i].starts_with(chain) ? 0 : 1;
  }
  const double error = wrong / static_cast<double>(view.report.stitched.samples);
  EXPECT_GT(error, 0.03);
  EXPECT_THAT(view.report.stitched.estimated_error,
              testing::Optional(testing::AllOf(testing::Gt(error / 2), testing::Lt(error * 2))));
  EXPECT_THAT(explain::ExplainText(view.report), HasSubstr("often wrong"));
}

TEST(Stitcher, HoldsABoundedNumberOfChainsAndNodes) {
  unwind::Stitcher stitcher({.lookahead_bytes = 4096, .nodes = 200});
  const process::Snapshot code = std::make_shared<process::AddressSpace>();
  const std::vector<uint16_t> slots = {8, 16};
  size_t waiting = 0;
  for (uint32_t i = 0; i < 5000; ++i) {
    const std::vector<RuntimeAddr> frames = {RuntimeAddr{i}, RuntimeAddr{i + 1}};
    waiting += stitcher.Add({.pid = i / 9,
                             .tid = i / 3,
                             .frames = frames,
                             .slots = slots,
                             .copy_bytes = 24,
                             .stop = Stop::kStackCopyExhausted},
                            code);
    for (unwind::Continuation next; stitcher.Next(next); --waiting) {
      EXPECT_THAT(next.frames, IsEmpty());
    }
    ASSERT_LT(waiting, 100U);
    ASSERT_LT(stitcher.nodes(), 250U);
  }
  EXPECT_GT(waiting, 0U);
}

}  // namespace
}  // namespace unwindfs
