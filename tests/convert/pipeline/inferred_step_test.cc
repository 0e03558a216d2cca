// A step out of JIT code that the sample does not prove.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <string>

#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/recording_builder.h"
#include "tests/support/shell.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;

TEST(InferredStep, IsMarkedOnceWhetherTheChainIsStitchedOrRebuilt) {
  // The leaf has just pushed its caller's frame pointer. The last sample's copy ends early.
  SampleSpec sample{.ip = 0x1101,
                    .fp = kTestSp + 16,
                    .stack = {kTestSp + 16, 0x1201, kTestSp + 32, 0x1301, 0, 0x1401}};
  RecordingBuilder builder;
  builder.Mmap("//anon", 0x1000, 0x1000);
  for (int count = 0; count < 20; ++count) builder.Sample(sample);
  sample.stack.resize(4);
  const std::string raw = builder.Sample(sample).Build();

  pipeline::ConvertOptions options{.view = {.stitch = sanitize::StitchMode::kOn}};
  const ConvertedView view = ConvertOrDie(raw, options);
  EXPECT_EQ(view.report.stitched.samples, 1);
  EXPECT_EQ(view.report.inferred_jit_steps, 21);
  for (const ViewSample& each : view.samples) {
    EXPECT_THAT(each.callchain, ElementsAre(perf::kContextUser, 0x1101, perf::kContextUser, 0x1200,
                                            0x1300, 0x1400));
  }
  options.stored = &view.unwinding;
  const ConvertedView rebuilt = ConvertOrDie(raw, options);
  EXPECT_EQ(rebuilt.bytes, view.bytes);
  EXPECT_EQ(rebuilt.report.inferred_jit_steps, 21);
}

constexpr uint64_t kUser = perf::kContextUser;

// V8's builtins are a large block without CFI, in a binary that has V8's symbols.
TEST(InferredStep, TheTopOfV8sStackIsTrustedOnlyAtAFunctionsFirstInstruction) {
  const TempDir dir;
  const auto chain_at = [&](uint64_t pc, const std::string& symbol) {
    WriteFile(dir / "node.s", ".globl " + symbol + "\n" + symbol +
                                  ": .cfi_startproc; ret; .cfi_endproc; .org 0x100; call *%rax; "
                                  ".fill 600000, 1, 0xcc\n");
    ShellOrDie(
        fmt::format("cd {} && gcc -shared -nostdlib -Wl,-Ttext=0x1000,--build-id=0x{} "
                    "node.s -o node",
                    Quote(dir.path()), KnownBinary::kBuildId));
    RecordingBuilder builder;
    builder.Mmap("//anon", 0x1000, 0x1000)
        .Mmap(dir / "node", 0x10'0000, 0x9'0000,
              {.pgoff = 0x1000, .build_id = KnownBinary::kBuildId})
        .Sample({.ip = pc, .fp = kTestSp + 16, .stack = {0x1201, 7, 0, 0x10'0102}});
    return ConvertOrDie(builder.Build()).samples.at(0).callchain;
  };
  EXPECT_THAT(chain_at(0x1103, "_ZN2v87Isolate3NewEv"),
              ElementsAre(kUser, 0x1103, kUser, 0x10'0101));
  EXPECT_THAT(chain_at(0x1100, "_ZN2v87Isolate3NewEv"),
              ElementsAre(kUser, 0x1100, kUser, 0x1200, 0x10'0101));
  EXPECT_THAT(chain_at(0x1103, "other"), ElementsAre(kUser, 0x1103, kUser, 0x1200, 0x10'0101));
}

TEST(InferredStep, OnAarch64ANearLinkRegisterIsJudgedByTheMapOrElseMarked) {
  const TempDir symfs;
  const auto chain_with = [&](uint64_t link) {
    RecordingBuilder builder(TestArch::kAarch64);
    builder.Mmap("//anon", 0x1000, 0x1000)
        .Sample({.ip = 0x1110, .fp = kTestSp, .lr = link, .stack = {0, 0x1304}});
    return ConvertOrDie(builder.Build(), {.search = {.symfs = {symfs.path()}}})
        .samples.at(0)
        .callchain;
  };
  const auto by_frame_record = ElementsAre(kUser, 0x1110, 0x1303);
  EXPECT_THAT(chain_with(0x1304), by_frame_record);
  EXPECT_THAT(chain_with(0x1110), by_frame_record);
  EXPECT_THAT(chain_with(0x1204), ElementsAre(kUser, 0x1110, kUser, 0x1303));

  ShellOrDie("mkdir " + Quote(symfs / "tmp"));
  WriteFile(symfs / fmt::format("tmp/perf-{}.map", kTestPid), "1100 100 stub\n1200 100 caller\n");
  EXPECT_THAT(chain_with(0x1204), ElementsAre(kUser, 0x1110, kUser, 0x1203, 0x1303));
  EXPECT_THAT(chain_with(0x1108), by_frame_record);
}

}  // namespace
}  // namespace unwindfs
