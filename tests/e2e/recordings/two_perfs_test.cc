// Debian 12's perf and the newest one each read the views of the other's recordings.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

struct TwoPerfsCase {
  std::string name;
  std::string options;
  std::string output = "-o raw.data";
};

void PrintTo(const TwoPerfsCase& each, std::ostream* out) { *out << each.name; }

class TwoPerfs : public testing::TestWithParam<TwoPerfsCase> {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    REQUIRE_EXTRA_TOOL("perf");
    REQUIRE_TOOL("zstd");
    box_.Compile("app");
  }

  // How many of the samples that a `perf script` command prints have the whole chain.
  size_t CountWholeChains(const std::string& read_command) const {
    return std::stoull(box_.RunOrDie(
        read_command +
        " --no-inline -F ip,sym | awk 'NF { printf \"%s;\", $2; next } { print \"\" }' | "
        "grep -c 'leaf;middle;outer;main;'"));
  }

  void ExpectReadable(const std::string& recorder, const std::string& reader) const {
    SCOPED_TRACE("recorded by " + recorder);
    box_.RunOrDie(fmt::format(
        "rm -rf raw.data; {} record --no-bpf-event -F 999 --all-user --call-graph dwarf "
        "{} {} -- ./app 40",
        recorder, GetParam().options, GetParam().output));
    box_.RunOrDie(fmt::format(
        "{0} convert raw.data -o view.data && {0} convert raw.data -o - | cat >piped.data && "
        "{0} convert raw.data -o anonymous.data --policy=anonymous && rm -rf symbols && "
        "{0} convert raw.data -o - --policy=anonymous --format=symbols | tar x --zstd",
        UnwindfsPath()));
    const auto samples = [&](const std::string& perf, const char* file) {
      return box_.RunOrDie(
          fmt::format("{} script -G -F tid,time,period --ns -i {} | xargs", perf, file));
    };
    EXPECT_EQ(samples(reader, "view.data"), samples(recorder, "raw.data"));
    const size_t chains = CountWholeChains(recorder + " script -i view.data");
    EXPECT_GE(chains, 5);
    EXPECT_EQ(CountWholeChains(reader + " script -i view.data"), chains);
    EXPECT_EQ(CountWholeChains("cat piped.data | " + reader + " script -i -"), chains);
    EXPECT_EQ(CountWholeChains(reader + " --buildid-dir symbols script -i anonymous.data"), chains);
  }

  PerfSandbox box_;
};

TEST_P(TwoPerfs, EachReadsTheOthersViews) {
  // By its path, since CI also runs this program with the newest perf first on PATH.
  const std::string oldest = "/usr/bin/perf";
  const std::string newest = ExtraToolBin("perf") + "/perf";
  ExpectReadable(oldest, newest);
  ExpectReadable(newest, oldest);
}

INSTANTIATE_TEST_SUITE_P(
    , TwoPerfs,
    testing::Values(TwoPerfsCase{"Plain", "-e cpu-clock"},
                    TwoPerfsCase{"CompressedGroup", "-e '{cpu-clock,task-clock}:S' -z"},
                    TwoPerfsCase{"PipeOfTwoEvents", "-e cpu-clock -e page-faults",
                                 "-o - >raw.data"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace unwindfs
