// An anonymous view is as useful as a standard one to someone who has the binaries.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/perf_tools.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;

class AnonymousReport : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_PERF(); }

  void RecordAndConvert(const std::string& command, const std::string& options) const {
    box_.Record("raw.data", command, "-e cpu-clock -F 999 --call-graph dwarf " + options);
    box_.RunOrDie(
        fmt::format("{0} convert raw.data -o standard.data && "
                    "{0} convert raw.data -o anonymous.data --policy=anonymous",
                    UnwindfsPath()));
  }

  // Percentages and functions. What has no name is listed by its address, which has moved.
  std::string Report(const std::string& view) const {
    return box_.RunOrDie(
        fmt::format("perf report --stdio -g none --no-inline --sort sym -i {} | "
                    "grep -v -e '^#' -e '^$' -e ' 0x' | tr -s ' ' | sort",
                    view));
  }

  PerfSandbox box_;
};

TEST_F(AnonymousReport, HasTheSameFunctionsWhenTwoBinariesShareABaseName) {
  box_.Compile("one/app", kChainProgram, "-O2 -g -Dleaf=first_leaf");
  box_.Compile("two/app", kChainProgram, "-O0 -g -Dleaf=second_leaf -no-pie");
  RecordAndConvert("sh -c 'one/app 40; two/app 80'", "--all-user --buildid-all");
  box_.RunOrDie("rm -r one two");  // The build-id cache has them.
  const std::string report = Report("anonymous.data");
  EXPECT_THAT(report, ContainsRegex("% \\[\\.\\] first_leaf"));
  EXPECT_THAT(report, ContainsRegex("% \\[\\.\\] second_leaf"));
  EXPECT_EQ(report, Report("standard.data"));
}

TEST_F(AnonymousReport, KernelAddressesMoveAndStillResolve) {
  RecordAndConvert("dd if=/dev/urandom of=/dev/null bs=1M count=30", "--buildid-all");
  const std::string report = Report("standard.data");
  REQUIRE(report.find("[k] ") != std::string::npos, "the kernel's symbols");
  EXPECT_EQ(Report("anonymous.data"), report);

  // The kernel's place is the same in every anonymous view, wherever it was loaded.
  const auto kernel_start = [&](const char* name) {
    for (const ViewMmap& mmap : ParseView(ReadFile(box_ / name)).mmaps) {
      if (mmap.path.starts_with("[kernel.kallsyms]")) return mmap.start;
    }
    return uint64_t{0};
  };
  EXPECT_NE(kernel_start("anonymous.data"), kernel_start("standard.data"));
}

}  // namespace
}  // namespace unwindfs
