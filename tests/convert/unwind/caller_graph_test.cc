// How much evidence a step takes. A chain is a letter for each return address, outermost last.
#include "convert/unwind/caller_graph.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

namespace unwindfs::unwind {
namespace {

class Evidence : public testing::Test {
 protected:
  struct Seen {
    CallerGraph::ChainId chain = 0;
    std::vector<CallerGraph::NodeId> path;
  };

  // The innermost frame is in slot `depth`.
  Seen See(std::string_view sites, uint16_t depth = 0, Stop stop = Stop::kStackCopyExhausted) {
    std::vector<RuntimeAddr> frames;
    std::vector<uint16_t> slots;
    for (const char site : sites) {
      slots.push_back(static_cast<uint16_t>(8 * (depth + frames.size())));
      frames.push_back(RuntimeAddr{static_cast<uint64_t>(site)});
    }
    Seen seen;
    seen.chain = graph_.Add(frames, slots, 0x7000, stop, seen.path);
    return seen;
  }
  void Unsettle() {
    See("uv");
    See("uw");
  }
  void Pass(int chains) {
    for (int i = 0; i < chains; ++i) See("z");
  }
  void Visit(int times, std::string_view sites, uint16_t depth) {
    for (int i = 0; i < times; ++i) {
      Pass(40);
      See(sites, depth);
    }
  }

  // These give the caller of the innermost frame, or '?'.
  char Caller(const Seen& seen) const {
    return SiteOf(graph_.CallerOf(seen.path[0], seen.chain).to);
  }
  bool IsWeak(const Seen& seen) const { return graph_.CallerOf(seen.path[0], seen.chain).is_weak; }
  bool LeadsToEnd(const Seen& seen) const { return graph_.LeadsToEnd(seen.path[0], seen.chain); }
  char CallerInTrial(const Seen& seen) const {
    return SiteOf(graph_.CallerByOthers(seen.path[0], seen.chain, seen.path[1]).to);
  }

 private:
  char SiteOf(CallerGraph::NodeId node) const {
    return node == CallerGraph::kNone ? '?' : static_cast<char>(Raw(graph_.AddressOf(node)));
  }

  CallerGraph graph_;
};

TEST_F(Evidence, AnyWitnessWillDoWhileFewFramesAreDisputed) {
  See("ay", 1);
  See("ax");
  Pass(5000);
  const Seen cut = See("a");
  EXPECT_EQ(Caller(cut), 'x');
  Unsettle();
  EXPECT_EQ(Caller(cut), '?');
  See(std::string(50, 'r'));
  EXPECT_EQ(Caller(cut), 'x');
  EXPECT_TRUE(IsWeak(cut));
  See(std::string(200, 'r'));
  EXPECT_EQ(Caller(cut), 'x');
  EXPECT_FALSE(IsWeak(cut));
}

TEST_F(Evidence, AnAddressThatWasDisputedElsewhereTakesTwoVisitsInACalmThread) {
  See("ax", 1);
  See("ay", 1);
  See("ax", 2);
  See("ax", 2);
  Visit(2, "ax", 0);
  const Seen seen_once = See("a", 2);
  const Seen seen_twice = See("a");
  EXPECT_EQ(Caller(seen_twice), '?');
  See(std::string(500, 'r'));
  EXPECT_EQ(Caller(seen_once), '?');
  EXPECT_EQ(Caller(seen_twice), 'x');
  EXPECT_TRUE(IsWeak(seen_twice));
  See("ay", 2);  // Now two of three revisits found another caller.
  EXPECT_EQ(Caller(seen_twice), '?');
}

TEST_F(Evidence, VisitsAfterALoneDissentCountInItsTrial) {
  See(std::string(500, 'r'));
  See("ax", 1);
  See("ay", 1);
  See("ax");
  const Seen dissenter = See("ay");
  EXPECT_EQ(CallerInTrial(dissenter), '?');
  Visit(1, "ax", 0);
  EXPECT_EQ(CallerInTrial(dissenter), 'x');
}

TEST_F(Evidence, ATrialsOwnDissentDoesNotBarItsWayToARoot) {
  const Seen first = See("ay");
  See("ax", 0, Stop::kReachedRoot);
  See("bx", 0, Stop::kReachedRoot);
  const Seen second = See("by");
  EXPECT_TRUE(LeadsToEnd(first));
  EXPECT_TRUE(LeadsToEnd(second));
  EXPECT_FALSE(LeadsToEnd(See("a")));
}

TEST_F(Evidence, TheWayIntoARecursionIsNoSecondCaller) {
  Unsettle();
  See("aaaaaaaaax");
  See("bbbx");
  Pass(30);
  EXPECT_EQ(Caller(See("a")), 'a');
  EXPECT_EQ(Caller(See("a", 8)), 'x');
  EXPECT_EQ(Caller(See("b")), '?');
}

TEST_F(Evidence, OneVisitVouchesOnlyForChainsNearIt) {
  Unsettle();
  const Seen long_before = See("a");
  Pass(500);
  const Seen before = See("a");
  Pass(40);
  for (int i = 0; i < 7; ++i) See("ax");
  Pass(40);
  const Seen after = See("a");
  Pass(500);
  EXPECT_EQ(Caller(long_before), '?');
  EXPECT_EQ(Caller(before), 'x');
  EXPECT_EQ(Caller(after), 'x');
  EXPECT_EQ(Caller(See("a")), '?');
}

TEST_F(Evidence, APastVisitWithManyWitnessesVouchesOnlyAsFarAsTheyAreApart) {
  Unsettle();
  const Seen before = See("a");
  const Seen just_before = See("a");
  Pass(2);
  for (int i = 0; i < 8; ++i) {
    See("ax");
    Pass(2);
  }
  const Seen just_after = See("a");
  const Seen after = See("a");
  EXPECT_EQ(Caller(after), 'x');
  Pass(50);
  EXPECT_EQ(Caller(before), '?');
  EXPECT_EQ(Caller(just_before), 'x');
  EXPECT_EQ(Caller(just_after), 'x');
  EXPECT_EQ(Caller(after), '?');
  See(std::string(100, 'r'));  // Calm is not enough.
  EXPECT_EQ(Caller(after), '?');
}

TEST_F(Evidence, SeveralVisitsVouchForAnyChain) {
  Unsettle();
  Visit(4, "ax", 0);
  Pass(5000);
  EXPECT_EQ(Caller(See("a")), 'x');
}

TEST_F(Evidence, AnAddressWithSeveralCallersMustFirstHoldUp) {
  Unsettle();
  See("ay", 1);
  See("ax");
  EXPECT_EQ(Caller(See("a")), 'x');
  Pass(50);
  const Seen later = See("a");
  EXPECT_EQ(Caller(later), '?');
  Visit(20, "ay", 1);
  EXPECT_EQ(Caller(later), 'x');
}

TEST_F(Evidence, AnAddressThatWasDisputedElsewhereTakesManyWitnessesOnBothSides) {
  See("ax", 1);
  See("ay", 1);
  for (int i = 0; i < 14; ++i) See("ax");
  const Seen between = See("a");
  See("ax");
  EXPECT_EQ(Caller(between), '?');
  See("ax");
  EXPECT_EQ(Caller(between), 'x');
  EXPECT_EQ(Caller(See("a")), '?');
}

TEST_F(Evidence, OneDissentOutweighsAnyNumberOfWitnesses) {
  Visit(30, "ax", 0);
  const Seen cut = See("a");
  Visit(30, "ax", 0);
  EXPECT_EQ(Caller(cut), 'x');
  See("ay");
  EXPECT_EQ(Caller(cut), '?');
}

TEST_F(Evidence, ATrialIsNoWitnessOfItself) {
  Unsettle();
  const Seen first = See("ax");
  EXPECT_EQ(CallerInTrial(first), '?');
  See("ax");
  EXPECT_EQ(CallerInTrial(first), 'x');
  const Seen lonely = See("bx");
  Pass(500);
  See("bx");
  EXPECT_EQ(CallerInTrial(lonely), '?');
}

TEST_F(Evidence, ALoneDissenterIsMisledInItsTrialWhereverItComes) {
  for (const int place : {0, 1, 2}) {
    const auto site = static_cast<char>('a' + place);
    std::vector<Seen> seen;
    for (int i = 0; i < 3; ++i) {
      seen.push_back(See(std::string{site, i == place ? 'y' : 'x'}));
      Pass(20);
    }
    for (int i = 0; i < 3; ++i) EXPECT_EQ(CallerInTrial(seen[i]), i == place ? 'x' : '?') << place;
    See(std::string{site, 'y'});
    EXPECT_EQ(CallerInTrial(seen[place]), '?') << place;
  }
}

}  // namespace
}  // namespace unwindfs::unwind
