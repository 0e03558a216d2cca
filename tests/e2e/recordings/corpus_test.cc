// Other people's recordings, from perf 3.2 on. They are not part of this project: UNWINDFS_CORPUS
// names their directory, in which samples.tsv lists each file and its number of samples.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <sstream>

#include "tests/support/perf_tools.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

class Corpus : public testing::TestWithParam<const char*> {};

TEST_P(Corpus, EveryFileConvertsAndPerfReadsAllItsSamples) {
  const char* corpus = std::getenv("UNWINDFS_CORPUS");
  if (corpus == nullptr || *corpus == '\0') GTEST_SKIP() << "UNWINDFS_CORPUS is not set";
  REQUIRE_TOOL("perf");
  const PerfSandbox box;
  std::istringstream table(ReadFile(std::string(corpus) + "/samples.tsv"));
  std::string rest;
  std::getline(table, rest);
  size_t files = 0;
  std::string name;
  for (uint64_t samples = 0; table >> name >> samples && std::getline(table, rest); ++files) {
    SCOPED_TRACE(name);
    const std::string raw = Quote(fmt::format("{}/{}", corpus, name));
    const CommandResult converted = box.Run(
        fmt::format("{0} convert {1} -o view.data --policy={2} && {0} audit view.data --policy={2}",
                    UnwindfsPath(), raw, GetParam()));
    EXPECT_EQ(converted.status, 0) << converted.out << converted.err;
    if (converted.status != 0) continue;
    EXPECT_EQ(box.CountSamples("view.data"), samples);
    EXPECT_EQ(ParseView(ReadFile(box / "view.data")).samples.size(), samples);
    EXPECT_THAT(box.Run(UnwindfsPath() + " audit " + raw).out,
                testing::HasSubstr(fmt::format("\nSamples: {}.", samples)));
  }
  EXPECT_GT(files, 0);
}

INSTANTIATE_TEST_SUITE_P(, Corpus, testing::Values("standard", "anonymous"),
                         [](const auto& policy) { return std::string(policy.param); });

}  // namespace
}  // namespace unwindfs
