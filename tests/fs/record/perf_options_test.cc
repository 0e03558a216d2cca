#include "fs/record/perf_options.h"

#include <gmock/gmock.h>

#include <span>
#include <string>
#include <vector>

#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using PerfWords = std::vector<std::string>;

Result<PerfWords> WordsForPerf(const PerfWords& given, record::RecordOptions options = {},
                               const std::string& output = "-") {
  for (std::span rest(given); !rest.empty();) {
    const std::vector<record::PerfOption> taken = TRY(record::TakePerfOptions(rest));
    options.perf.insert(options.perf.end(), taken.begin(), taken.end());
  }
  return record::PerfArguments(options, {.output = output, .command_pid = 1});
}

TEST(PerfOptions, PutTheCgroupAfterEveryEventHoweverItIsSpelled) {
  for (const PerfWords& given : std::vector<PerfWords>{{"-a", "-G", "x"},
                                                       {"-aGx", "-e", "page-faults"},
                                                       {"-a", "-e", "a,b", "--cgroup=x,x"},
                                                       {"-a", "--cgr", "x"},
                                                       {"-a", "-ea", "-Gx", "-eb", "-Gx"}}) {
    const PerfWords words = OrDie(WordsForPerf(given, {.wall = true}));
    EXPECT_THAT(std::span(words).last(2), testing::ElementsAre("--cgroup=x", "--output=-"));
    EXPECT_THAT(words, Contains(testing::ContainsRegex("^(-G|--cgr)")).Times(1));
  }
}

TEST(PerfOptions, RefuseCgroupsThatWouldLeaveAnEventOutside) {
  for (const char* cgroups : {"x,y", "x,", ",x"}) {
    EXPECT_THAT(WordsForPerf({"-a", "-G", cgroups}).error().message, HasSubstr("one cgroup"));
  }
}

TEST(PerfOptions, AskNoSoftwareEventForBranches) {
  for (const PerfWords& given : std::vector<PerfWords>{
           {"-b"}, {"-j", "any,u"}, {"--call-graph", "lbr"}, {"-be", "cycles"}}) {
    const PerfWords words = OrDie(WordsForPerf(given, {.wall = true}));
    EXPECT_THAT(words, Contains(testing::EndsWith("cycles")));
    for (const std::string& word : words) {
      if (word.starts_with("--event=") && word != "--event=cycles") {
        EXPECT_THAT(word, HasSubstr("branch_type=no"));
      }
    }
  }
}

TEST(PerfOptions, CopyNoStacksWhenTheUserWantsNone) {
  const auto anchor = Contains(HasSubstr("unwindfs_anchor"));
  EXPECT_THAT(OrDie(WordsForPerf({"-e", "page-faults"})), anchor);
  EXPECT_THAT(OrDie(WordsForPerf({"--call-g=fp"})), Not(anchor));
  EXPECT_THAT(OrDie(WordsForPerf({"--kernel-callchains"})), Not(Contains(HasSubstr("dwarf"))));
  EXPECT_THAT(OrDie(WordsForPerf({"-e", "page-faults/call-graph=no/"})), Not(anchor));
}

TEST(PerfOptions, GiveWaysOfWritingAFileOnlyToAPerfThatWritesOne) {
  for (const char* option : {"--aio", "--aio=2", "--tail-synthesize"}) {
    EXPECT_THAT(OrDie(WordsForPerf({option})), Not(Contains(option)));
    EXPECT_THAT(OrDie(WordsForPerf({option}, {.raw = true}, "raw.data")), Contains(option));
  }
  EXPECT_FALSE(WordsForPerf({"--overwr"}));
  EXPECT_TRUE(WordsForPerf({"--timestamp"}));
}

}  // namespace
}  // namespace unwindfs
