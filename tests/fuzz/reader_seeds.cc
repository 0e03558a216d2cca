// Writes the first inputs of reader_fuzz: small recordings that between them have every part.
#include <fmt/core.h>

#include "tests/support/files.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

constexpr uint64_t kSeedCode = 0x40'0000;
constexpr const char* kSeedBuildId = "0123456789abcdef0123456789abcdef01234567";

RecordingBuilder StacksSeed(TestArch arch) {
  RecordingBuilder builder(arch);
  builder.Event({.stack_size = 32}).KernelMmap().Comm("app", true);
  builder.Mmap("/missing/app", kSeedCode, 0x1000, {.build_id = kSeedBuildId});
  builder.Mmap("//anon", kSeedCode + 0x1000, 0x1000).Round();
  builder.Sample({.ip = kSeedCode + 0x1008, .fp = kTestSp, .stack = {0, kSeedCode + 8}});
  builder.Fork(7).Task(7).Sample({.ip = kTestKernelBase,
                                  .mode = perf::CpuMode::kKernel,
                                  .callchain = {perf::kContextKernel, kTestKernelBase},
                                  .abi = perf::kAbiNone});
  return builder.Exit().ListBuildId("/missing/app", kSeedBuildId);
}

RecordingBuilder FieldsSeed() {
  RecordingBuilder builder;
  builder.Event({.sample_type = perf::kSampleKnownBits & ~perf::kSampleWeight,
                 .read_format = perf::kReadKnownBits,
                 .branch_sample_type = perf::kBranchHwIndex | perf::kBranchCounters,
                 .regs_user = 0x1c0,
                 .regs_intr = 1,
                 .stack_size = 16});
  builder.Event({.sample_type = kFramePointerLayout,
                 .flags = perf::kAttrSampleIdAll | perf::kAttrDeferCallchain});
  builder.Mmap("/a/lib.so", kSeedCode, 0x1000).Mmap("/data", 0x9000, 0x1000, {.executable = false});
  builder.Sample({.ip = kSeedCode,
                  .addr = 0x9008,
                  .simd = {1},
                  .counts = {1, 2},
                  .raw = "raw",
                  .branches = {kSeedCode, kSeedCode + 4, 0},
                  .aux = "aux"});
  builder.On(1).Sample({.callchain = {perf::kContextUser, kSeedCode, kSeedCode + 4, 5}});
  return builder.Sample({.callchain = {perf::kContextUserDeferred, 3}}).Deferred(3, {kSeedCode, 5});
}

RecordingBuilder SidebandSeed() {
  RecordingBuilder builder;
  builder.Event({.sample_type = kPlainLayout | perf::kSampleCpu})
      .Lost(1)
      .Switch(true)
      .Switch(false, 9);
  builder.Ksymbol("bpf_prog", kTestKernelBase, 64).Cgroup(1, "/a").Namespaces(1, 2);
  builder.TextPoke(1, "a", "b").Auxtrace("trace").Sample({.ip = kTestKernelBase});
  builder.Record(perf::RecordType::kThrottle, Pack().Words({5, 1000, 1000}).str());
  builder.Record(perf::RecordType::kRead, Pack().U32(9).U32(9).U64(1).str());
  builder.Record(perf::RecordType::kIdIndex, Pack().Words({1, 1000, 0, 0, 9}).str());
  builder.Record(perf::RecordType::kThreadMap, Pack().U64(1).U64(9).String("app", 16).str());
  builder.Record(perf::RecordType::kCpuMap, Pack().U16(0).U16(1).U16(0).str());
  builder.Record(perf::RecordType::kEventUpdate,
                 Pack().U64(2).U64(1000).String("mem:0x10:w").str());
  builder.Record(perf::RecordType::kTimeConv, Pack().Words({1, 2, 3}).str());
  builder.Cmdline({"perf", "record", "app"})
      .Clock(1, 2)
      .TextFeature(perf::Feature::kHostname, "host");
  builder.RawFeature(perf::Feature::kNrCpus, Pack().U32(1).U32(1).str());
  builder.RawFeature(perf::Feature::kCpuTopology,
                     Pack().U32(1).SizedString("0").U32(0).U64(0).str());
  return builder.RawFeature(perf::Feature::kPmuMappings,
                            Pack().U32(1).U32(8).SizedString("uprobe").str());
}

RecordingBuilder TracepointSeed() {
  RecordingBuilder builder;
  builder.Event({.name = "sched:sched_switch",
                 .type = perf::kTypeTracepoint,
                 .config = 7,
                 .sample_type = kPlainLayout | perf::kSampleRaw});
  builder.Sample({.raw = Pack().U32(7).U32(9).String("app").U32(4 << 16 | 20).String("abc").str()});
  return builder.RawFeature(
      perf::Feature::kTracingData,
      BuildTracingData({{.id = 7,
                         .system = "sched",
                         .name = "sched_switch",
                         .fields = "\tfield:char comm[8];\toffset:8;\tsize:8;\tsigned:0;\n"
                                   "\tfield:__data_loc char[] name;\toffset:16;\tsize:4;\n"}}));
}

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) {
  using namespace unwindfs;
  if (argc != 2) return 2;
  int count = 0;
  for (const RecordingBuilder& builder :
       {StacksSeed(TestArch::kX86_64), StacksSeed(TestArch::kX86_32),
        StacksSeed(TestArch::kAarch64), FieldsSeed(), SidebandSeed(), TracepointSeed()}) {
    for (const ContainerSpec& container :
         {ContainerSpec{}, ContainerSpec{.pipe = true},
          ContainerSpec{.attr_size = 176, .unfinished = true},
          ContainerSpec{.compression = Compression::kZstd},
          ContainerSpec{.pipe = true, .compression = Compression::kZstd2}}) {
      WriteFile(fmt::format("{}/seed-{}", argv[1], count++), builder.Build(container));
    }
  }
  return 0;
}
