// `unwindfs perf` gives the real perf a profile's names.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/built_profile.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class PerfCommand : public testing::Test, protected PerfSandbox {
 protected:
  void SetUp() override { REQUIRE_PERF(); }

  CommandResult Try(const std::string& arguments, const std::string& prefix = "") {
    return PerfSandbox::Run(
        fmt::format("mkdir -p tmp; TMPDIR=$PWD/tmp {} {} {}", prefix, program_, arguments));
  }
  std::string Do(const std::string& arguments, const std::string& prefix = "") {
    const CommandResult result = Try(arguments, prefix);
    EXPECT_EQ(result.status, 0) << arguments << "\n" << result.err;
    return result.out;
  }

  void ExpectEveryName(const std::string& perf_directory) {
    REQUIRE(geteuid() == 0, "root, to become another user");
    Compile("app");
    Compile("noid", kChainProgram, "-O2 -g -Wl,--build-id=none -Dmiddle=idless");
    Record("raw.data", "sh -c './app; ./noid; dd if=/dev/zero of=/dev/null bs=1M count=2000'");
    Do("convert raw.data -o standard");
    Do("convert raw.data -o anonymous --policy anonymous");
    Do("share raw.data -o pack");
    Compile("app", kChainProgram, "-O2 -g -Dmiddle=impostor");
    Compile("noid", kChainProgram, "-O2 -g -Wl,--build-id=none -Dmiddle=impostor");
    RunOrDie(fmt::format("rm -r raw.data .debug; cp {} program; chmod -R a+rwX .", program_));
    program_ = "./program";
    const std::string reader = fmt::format(
        "PATH={}:$PATH setpriv --reuid=nobody --regid=nogroup --clear-groups", perf_directory);
    for (const char* input : {"standard", "anonymous", "pack"}) {
      for (const char* command : {"report --stdio", "script"}) {
        EXPECT_THAT(Do(fmt::format("perf {} -i {}", command, input), reader),
                    AllOf(HasSubstr("middle"), HasSubstr("idless"), HasSubstr("sys_read"),
                          Not(HasSubstr("impostor"))))
            << command << " " << input;
      }
    }
    EXPECT_EQ(RunOrDie("ls -A tmp; test ! -e .debug"), "");
  }

  std::string program_ = Quote(UnwindfsPath());
};

TEST_F(PerfCommand, ShowsEveryNameToAReaderWithoutRootOrTheBinaries) {
  ExpectEveryName("/usr/bin");
}

TEST_F(PerfCommand, DoesSoWithTheNewestPerf) {
  REQUIRE_EXTRA_TOOL("perf");
  ExpectEveryName(ExtraToolBin("perf"));
}

TEST_F(PerfCommand, KeepsApartTheFunctionsOfBinariesWithOneName) {
  Compile("one/app", kChainProgram, "-O2 -g -Dleaf=first");
  Compile("two/app", kChainProgram, "-O2 -g -Dleaf=other");
  Compile("old/app", kChainProgram, "-O2 -g -Dleaf=third -Wl,--build-id=none");
  Record("raw.data", "sh -c 'one/app; two/app; old/app'");
  EXPECT_THAT(Do("perf report --stdio -g none -i raw.data"),
              AllOf(HasSubstr("[.] first"), HasSubstr("[.] other"), HasSubstr("[.] third")));
}

TEST_F(PerfCommand, NamesJitCode) {
  WriteFile(*this / "perf.data", BuiltProfile(JitRecording(2)).File());
  EXPECT_THAT(Do("perf script"), AllOf(HasSubstr(" f0+"), HasSubstr(" f1+")));
  EXPECT_THAT(Do("perf --focus f1 script --input=perf.data"),
              AllOf(Not(HasSubstr(" f0+")), HasSubstr(" f1+")));
}

TEST_F(PerfCommand, AnnotatesWhereTheBinaryIsAtHand) {
  REQUIRE_TOOL("objdump");
  Compile("app");
  Record("raw.data", "./app");
  RunOrDie("rm -r .debug");
  EXPECT_THAT(Do("perf annotate --stdio -i raw.data -s leaf"), ContainsRegex("[0-9a-f]+:\\s+ret"));
  EXPECT_EQ(RunOrDie("ls -A tmp; test ! -e .debug"), "");
}

TEST_F(PerfCommand, GivesPerfNoControlCharacterToPrint) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout}).Comm("a\x1b[31m");
  builder.Mmap("/gone/b\x1b[2J", 0x1000, 0x1000);
  builder.Sample({.ip = 0x1008, .callchain = {perf::kContextUser, 0x1008}});
  WriteFile(*this / "perf.data", BuiltProfile(builder).File());
  EXPECT_THAT(Do("perf script"), AllOf(HasSubstr("native"), Not(HasSubstr("\x1b"))));
}

TEST_F(PerfCommand, PassesOnPerfsStatus) {
  WriteFile(*this / "perf.data", BuiltProfile(JitRecording(2)).File());
  EXPECT_EQ(Try("perf report --no-such-option").status, 129);
  EXPECT_THAT(Try("perf report -i absent").err, HasSubstr("absent: No such file"));
  EXPECT_EQ(RunOrDie("ls -A tmp"), "");
}

}  // namespace
}  // namespace unwindfs
