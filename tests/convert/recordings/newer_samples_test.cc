// Samples and records whose meaning depends on more than their own event's attr.
#include <gmock/gmock.h>

#include "convert/audit/audit.h"
#include "convert/explain/explain.h"
#include "convert/profile/view_reader.h"
#include "tests/support/elf_builder.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

// The event and the chosen field of each sample, as exports see them.
std::vector<std::pair<size_t, uint64_t>> ExportedField(std::string_view view,
                                                       uint64_t perf::Sample::*field) {
  std::vector<std::pair<size_t, uint64_t>> values;
  const auto on_sample = [&](size_t event, const perf::Sample& sample) -> Result<> {
    values.emplace_back(event, sample.*field);
    return {};
  };
  const auto on_other = [](const perf::Record&, const perf::Attr&) { return Result<>(); };
  OrDie(profile::ReadView(MemoryFileWith(view).get(), {on_sample, on_other}));
  return values;
}

bool PassesAudit(std::string_view view, const sanitize::ViewOptions& options = {}) {
  return OrDie(audit::AuditPerfData({.name = "view", .main = MemoryFileWith(view)}, options))
      .Passes();
}

RecordingBuilder SampledGroup(uint64_t flags) {
  EventSpec event{.sample_type = kPlainLayout | perf::kSampleRead,
                  .read_format = perf::kReadGroup | perf::kReadId,
                  .flags = perf::kAttrSampleIdAll | flags};
  RecordingBuilder builder;
  builder.Event(event).Event(event);
  return builder;
}

TEST(GroupRead, AnInheritedGroupCountsForEachThread) {
  RecordingBuilder builder = SampledGroup(perf::kAttrInherit);
  builder.Task(1, 1).Sample({.counts = {100, 1000}}).Task(1, 2).Sample({.counts = {7, 70}});
  builder.Task(1, 1).Sample({.counts = {130, 1000}}).Task(1, 2).Sample({.counts = {9, 71}});
  // The tid is used twice more, and the second time its FORK is missing.
  builder.Exit().Task(1, 1).Fork(1, 2).Task(1, 2).Sample({.counts = {50, 0}});
  builder.Sample({.counts = {5, 0}});
  for (const pipeline::ConvertOptions& options : {pipeline::ConvertOptions(), AnonymousOptions()}) {
    EXPECT_THAT(ExportedField(ConvertOrDie(builder.Build(), options).bytes, &perf::Sample::period),
                ElementsAre(Pair(0, 100), Pair(1, 1000), Pair(0, 7), Pair(1, 70), Pair(0, 30),
                            Pair(0, 2), Pair(1, 1), Pair(0, 50), Pair(0, 5)));
  }
}

TEST(GroupRead, AnyOtherCountsForAllAndNeverBackwards) {
  RecordingBuilder builder = SampledGroup(0);
  builder.Task(1).Sample({.counts = {100, 0}}).Task(2).Sample({.counts = {130, 0}});
  builder.Task(1).Sample({.counts = {120, 0}}).Sample({.counts = {135, 0}});
  EXPECT_THAT(ExportedField(ConvertOrDie(builder.Build()).bytes, &perf::Sample::period),
              ElementsAre(Pair(0, 100), Pair(0, 30), Pair(0, 5)));
}

constexpr uint64_t kFirstDummyTime = ~uint64_t{0} << 32;
constexpr uint64_t kUptimeNs = 86'400'000'000'000;

RecordingBuilder OffCpuRecording(uint64_t layout) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kPlainLayout});
  builder.Event({.name = "offcpu-time", .config = 10, .sample_type = layout});
  builder.At(kUptimeNs).Mmap("/app", 0x1000, 0x1000).Sample({.ip = 0x1000}).Sample({.ip = 0x1001});
  return builder;
}

SampleSpec OffCpuPayload(uint32_t first, uint32_t second, const std::vector<uint64_t>& frames) {
  Pack payload;
  payload.U32(first).U32(second).Words({500, frames.size() + 1, perf::kContextUser});
  return {.ip = kTestKernelBase,
          .mode = perf::CpuMode::kKernel,
          .raw = payload.Words(frames).U64(77).str()};
}

TEST(OffCpu, ThePayloadBecomesOrdinaryFieldsAndLosesItsStrayFrames) {
  RecordingBuilder builder = OffCpuRecording(kPlainLayout | perf::kSampleRaw | perf::kSampleCgroup);
  const std::vector<uint64_t> frames = {0x1010, 0x1020, 0x2154'4552'4345'5321, 0x1030};
  // The BPF program of perf 6.16 has the pid and the tid the wrong way round.
  builder.On(1).Task(0).Sample(OffCpuPayload(kTestPid, 9, frames));
  builder.Sample(OffCpuPayload(9, kTestPid, frames));
  const ConvertedView view = ConvertOrDie(builder.Build());
  EXPECT_FALSE(view.events[1].attr.Samples(perf::kSampleRaw));
  for (const size_t index : {2, 3}) {
    const ViewSample& sample = view.samples.at(index);
    EXPECT_EQ(std::tie(sample.pid, sample.tid, sample.period, sample.ip, sample.cgroup),
              std::tuple(kTestPid, 9U, 500U, 0x1010U, 77U));
    EXPECT_EQ(perf::CpuModeOf(sample.misc), perf::CpuMode::kUser);
    EXPECT_THAT(view.user_chains[index], ElementsAre(0x1010, 0x1020));
  }
  EXPECT_THAT(view.bytes, Not(HasSubstr("SECRET")));
  EXPECT_TRUE(PassesAudit(view.bytes));
  const ConvertedView anonymous = ConvertOrDie(builder.Build(), AnonymousOptions());
  EXPECT_EQ(anonymous.samples.at(2).pid, anonymous.samples[0].pid);
  EXPECT_EQ(anonymous.user_chains[2].size(), 2);
  EXPECT_TRUE(PassesAudit(anonymous.bytes, AnonymousOptions().view));
}

TEST(OffCpu, APayloadThatIsCutShortIsDamage) {
  SampleSpec sample = OffCpuPayload(kTestPid, kTestPid, {0x1010, 0x1020});
  sample.raw.resize(32);
  EXPECT_THAT(
      RefusalOf(OffCpuRecording(kPlainLayout | perf::kSampleRaw).On(1).Sample(sample).Build()),
      HasSubstr("payload of an off-CPU sample"));
}

TEST(OffCpu, DummyTimesAreNotTakenForTimes) {
  RecordingBuilder builder = OffCpuRecording(kFramePointerLayout);
  builder.On(1).At(kFirstDummyTime).Sample({.ip = 0x1010});
  builder.RawFeature(perf::Feature::kSampleTime, Pack().Words({kUptimeNs, kFirstDummyTime}).str());
  const ConvertedView view = ConvertOrDie(builder.Build(), AnonymousOptions());
  EXPECT_EQ(view.samples.at(2).time_ns, kFirstDummyTime);
  EXPECT_EQ(view.facts.last_sample_time_ns, 0);
  const uint64_t first = view.samples[0].time_ns;
  EXPECT_EQ(view.features.at(perf::Feature::kSampleTime),
            Pack().Words({first, first + 1000}).str());
  EXPECT_THAT(ExportedField(view.bytes, &perf::Sample::time_ns),
              ElementsAre(Pair(0, first), Pair(0, first + 1000), Pair(1, first + 1000)));

  EXPECT_TRUE(PassesAudit(view.bytes, AnonymousOptions().view));
  std::string shifted = view.bytes;
  shifted.replace(shifted.find(Pack().U64(kFirstDummyTime).U64(1).str()), 8,
                  Pack().U64(kFirstDummyTime - kUptimeNs).str());
  EXPECT_FALSE(PassesAudit(shifted, AnonymousOptions().view));
}

TEST(BranchCounters, FollowTheBranchesOfEveryMemberOfAGroupThatAsksForThem) {
  constexpr uint64_t kLayout = kPlainLayout | perf::kSampleBranchStack | perf::kSampleWeight;
  constexpr uint64_t kLeader = perf::kAttrSampleIdAll | perf::kAttrDisabled;
  RecordingBuilder builder;
  builder.Event({.sample_type = kLayout, .flags = kLeader, .branch_sample_type = 8});
  builder.Event({.sample_type = kLayout, .flags = kLeader, .branch_sample_type = 8});
  builder.Event({.sample_type = kLayout, .branch_sample_type = perf::kBranchCounters});
  builder.RawFeature(perf::Feature::kGroupDesc, Pack().U32(1).SizedString("g").U32(1).U32(2).str());
  const auto body = [](size_t event, const std::vector<uint64_t>& counters) {
    Pack fields;
    fields.Words({RecordingBuilder::IdOf(event), 0x1000, 5, 100, 1, 1, 0x1000, 0x1010, 0});
    return fields.Words(counters).U64(42).str();
  };
  builder.Record(perf::RecordType::kSample, body(0, {}), 2);
  builder.Record(perf::RecordType::kSample, body(1, {3}), 2);

  for (const ContainerSpec container : {ContainerSpec(), {.pipe = true}, {.unfinished = true}}) {
    const UniqueFd output = MemoryFileWith("");
    OrDie(pipeline::Convert({.name = "raw", .main = MemoryFileWith(builder.Build(container))}, {},
                            output.get()));
    const std::string view = ReadFd(output.get());
    EXPECT_THAT(view, HasSubstr(body(1, {3})));
    EXPECT_THAT(ExportedField(view, &perf::Sample::weight), ElementsAre(Pair(0, 42), Pair(1, 42)));
    EXPECT_TRUE(PassesAudit(view));
  }
}

TEST(OldKernels, WroteMmap2WithoutProtAndFlags) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  uint64_t start = 0;
  for (const char* path : {"/usr/bin/app", "/a", "//anon", "[vdso]"}) {
    Pack body;
    body.U32(kTestPid).U32(kTestPid).Words({start += 0x1000, 0x1000, 0, 0, 12, 0}).String(path);
    builder.Record(perf::RecordType::kMmap2, body.str(), 2);
  }
  const ConvertedView view = ConvertOrDie(builder.Build());
  std::vector<std::string> paths;
  paths.reserve(view.mmaps.size());
  for (const ViewMmap& mmap : view.mmaps) paths.push_back(mmap.path);
  EXPECT_THAT(paths, ElementsAre("/usr/bin/app", "/a", "//anon", "[vdso]"));
  EXPECT_TRUE(PassesAudit(builder.Build()));
}

TEST(LinkRegister, GivesAFramePointerChainTheCallerOfALeafWithoutAFrame) {
  const TempDir directory;
  const std::string path = directory / "app";
  WriteFile(path, ElfBuilder(arch::kArm64)
                      .Function(0x1000, 0x100)
                      .Function(0x1100, 0x100, Cfi().CfaOffset(16).SavedAt(29, -16).SavedAt(30, -8))
                      .Build());
  RecordingBuilder builder(TestArch::kAarch64);
  builder.Event({.sample_type = kFramePointerLayout | perf::kSampleRegsUser, .regs_user = 1 << 30});
  builder.Mmap(path, 0x1000, 0x1000,
               {.pgoff = 0x1000, .build_id = std::string(ElfBuilder::kDefaultId)});
  const auto add = [&](uint64_t leaf, uint64_t link) {
    builder.Sample({.ip = leaf, .callchain = {perf::kContextUser, leaf, 0x1180}, .lr = link});
  };
  add(0x1010, 0x1120);
  add(0x1010, 0x1120 | uint64_t{0x2b} << 48);  // Signed by pointer authentication.
  add(0x1010, 0x1180);                         // The chain has it.
  add(0x1110, 0x1120);                         // The leaf has saved it, and may have reused it.
  add(0x1800, 0x1120);                         // The leaf has no CFI.
  add(0x1010, 0x5ec7e7);                       // It is no code.
  builder.Sample({.ip = kTestKernelBase,
                  .mode = perf::CpuMode::kKernel,
                  .callchain = {perf::kContextKernel, kTestKernelBase, perf::kContextUser, 0x1010},
                  .lr = 0x1120});
  const ConvertedView view = ConvertOrDie(builder.Build());
  using Frames = std::vector<uint64_t>;
  EXPECT_THAT(view.user_chains,
              ElementsAre(Frames{0x1010, 0x111f, 0x1180}, Frames{0x1010, 0x111f, 0x1180},
                          Frames{0x1010, 0x1180}, Frames{0x1110, 0x1180}, Frames{0x1800, 0x1180},
                          Frames{0x1010, 0x1180}, Frames{0x1010, 0x111f}));

  WriteFile(path, "");
  EXPECT_EQ(ConvertOrDie(builder.Build(), {.stored = &view.unwinding}).bytes, view.bytes);
  const pipeline::Unwinding of_first_release{.digest = view.unwinding.digest};
  EXPECT_THAT(ConvertOrDie(builder.Build(), {.stored = &of_first_release}).user_chains[0],
              ElementsAre(0x1010, 0x1180));
}

TEST(Losses, AreCountedOnceHoweverOftenTheyAreRecorded) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kPlainLayout});
  builder.Event({.name = "dummy", .config = 9, .sample_type = kPlainLayout});
  for (int i = 0; i < 90; ++i) builder.Sample({.ip = 0x1000});
  const auto lost_samples = [&](uint64_t count, uint16_t misc = 0) {
    builder.Record(perf::RecordType::kLostSamples, Pack().U64(count).str(), misc);
  };
  const auto text = [&] {
    const profile::Report report = ConvertOrDie(builder.Build()).report;
    // The view keeps the records, under either policy.
    const std::string view = ConvertOrDie(builder.Build(), AnonymousOptions()).bytes;
    EXPECT_EQ(ConvertOrDie(view).report.lost_samples, report.lost_samples);
    EXPECT_THAT(explain::ReportJson(report),
                HasSubstr(fmt::format("\"lost_samples\": {},", report.lost_samples)));
    return explain::LossText(report);
  };
  lost_samples(1000, 1 << 15);  // Left out by --filter.
  EXPECT_THAT(text(), IsEmpty());
  builder.Lost(4).Lost(6);
  EXPECT_EQ(text(), "perf lost 10 of 100 samples (10%)");
  lost_samples(100);  // By the hardware.
  EXPECT_EQ(text(), "perf lost 110 of 200 samples (55%)");
  builder.At(0);
  lost_samples(8);
  builder.On(1).At(0);
  lost_samples(3);
  EXPECT_EQ(text(), "perf lost 108 of 198 samples (55%) and 3 records of processes and mappings");
}

}  // namespace
}  // namespace unwindfs
