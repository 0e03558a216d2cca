#include "convert/audit/audit.h"

#include <gmock/gmock.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "convert/audit/environment.h"
#include "convert/export/formats.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using namespace std::string_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr uint64_t kCode = 0x5581'23a4'5000;
constexpr uint64_t kWord = 0x2154'4552'4345'5321;  // "!SECRET!"

Result<audit::AuditReport> AuditBytes(std::string_view bytes,
                                      const sanitize::ViewOptions& options = {}) {
  return audit::AuditPerfData({.name = "test.data", .main = MemoryFileWith(bytes)}, options);
}

std::vector<std::string> Forbidden(std::string_view bytes,
                                   const sanitize::ViewOptions& options = {}) {
  std::vector<std::string> kinds;
  for (const audit::AuditFinding& finding : OrDie(AuditBytes(bytes, options)).findings) {
    if (finding.forbidden) kinds.push_back(finding.kind);
  }
  return kinds;
}

// One way to leak, added to a recording that is otherwise fit for the standard policy.
struct PlantedLeak {
  std::string name;
  std::string kind;
  sanitize::Policy forbidden_from = sanitize::Policy::kStandard;
  EventSpec event{.sample_type = kFramePointerLayout};
  SampleSpec sample{.ip = kCode};
  std::function<void(RecordingBuilder&)> add = [](RecordingBuilder&) {};

  RecordingBuilder Recording() const {
    RecordingBuilder builder;
    builder.Event(event).At(1).Mmap("app", kCode, 0x1000).Sample(sample);
    add(builder);
    return builder;
  }
};

void PrintTo(const PlantedLeak& leak, std::ostream* out) { *out << leak.name; }

PlantedLeak InSample(std::string name, std::string kind, uint64_t bits, SampleSpec sample,
                     sanitize::Policy policy = sanitize::Policy::kStandard) {
  sample.ip = kCode;
  return {std::move(name),
          std::move(kind),
          policy,
          {.sample_type = kFramePointerLayout | bits},
          std::move(sample)};
}

PlantedLeak Added(std::string name, std::string kind, std::function<void(RecordingBuilder&)> add,
                  sanitize::Policy policy = sanitize::Policy::kStandard) {
  return {.name = std::move(name),
          .kind = std::move(kind),
          .forbidden_from = policy,
          .add = std::move(add)};
}

PlantedLeak InPayload(std::string name, std::string kind, const std::string& event,
                      const std::string& payload,
                      sanitize::Policy policy = sanitize::Policy::kStandard) {
  const TracepointSpec tracepoint{
      .id = 7,
      .system = "sched",
      .name = event,
      .fields = "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"};
  return {std::move(name),
          std::move(kind),
          policy,
          {.name = "sched:" + event,
           .type = perf::kTypeTracepoint,
           .config = 7,
           .sample_type = kFramePointerLayout | perf::kSampleRaw},
          {.ip = kCode, .raw = Pack().U32(7).U32(kTestPid).Text(payload).Fill(16).str()},
          [=](RecordingBuilder& b) {
            b.RawFeature(perf::Feature::kTracingData, BuildTracingData({tracepoint}));
          }};
}

std::vector<PlantedLeak> StandardLeaks() {
  using B = RecordingBuilder&;
  return {
      InSample("Stack", "stack", perf::kSampleStackUser, {.stack = {kWord}}),
      InSample("StaleStack", "stack", perf::kSampleStackUser, {.stale = "SECRET"}),
      InSample("UserRegisters", "registers", perf::kSampleRegsUser, {.fp = kWord}),
      InSample("InterruptRegisters", "registers", perf::kSampleRegsIntr, {.intr_reg = kWord}),
      InSample("SimdRegisters", "registers", perf::kSampleRegsIntr, {.simd = {kWord, kWord}}),
      InSample("AuxSample", "trace_data", perf::kSampleAux, {.aux = "SECRET"}),
      InSample("RawOfAnyEvent", "payloads", perf::kSampleRaw, {.raw = "SECRET"}),
      InSample("StackWordAsFrame", "stray_frames", 0,
               {.callchain = {perf::kContextUser, kCode, kWord}}),
      InSample("StackWordBehindAMarker", "stray_frames", 0,
               {.callchain = {perf::kContextUser, kCode, perf::kContextKernel, kWord}}),
      InPayload("Tracepoint", "payloads", "sched_process_exec", "SECRET"),
      InPayload("BehindAName", "padding", "sched_switch", "app\0SECRET"s),
      InPayload("BehindTheFields", "padding", "sched_switch", "sixteen letters\0SECRET"s),
      Added("Arguments", "arguments",
            [](B b) {
              b.Cmdline({"perf", "record", "SECRET"});
            }),
      Added("DataMapping", "data_mappings",
            [](B b) { b.Mmap("SECRET", 0x9000, 0x1000, {.executable = false}); }),
      Added("HardwareTrace", "trace_data", [](B b) { b.Auxtrace("SECRET"); }),
      Added("TextPoke", "kernel_code", [](B b) { b.TextPoke(1, "SECRET", "SECRET"); }),
      Added("Btf", "kernel_code",
            [](B b) {
              b.RawFeature(perf::Feature::kBpfBtf,
                           Pack().U32(1).U32(1).U32(6).Text("SECRET").str());
            }),
      Added("RecordPadding", "padding", [](B b) { b.Padding("SECRET").Comm("a").Padding(""); }),
      Added("LongRecord", "padding", [](B b) { b.Record(perf::RecordType::kSwitch, "SECRET"); }),
      Added("FeaturePadding", "padding",
            [](B b) { b.Padding("SECRET").TextFeature(perf::Feature::kVersion, "6").Padding(""); }),
      Added(
          "BehindTracingData", "padding",
          [](B b) { b.RawFeature(perf::Feature::kTracingData, BuildTracingData({}) + "SECRET"); }),
      Added("UnknownRecord", "unknown_records",
            [](B b) { b.Record(perf::RecordType{200}, "SECRET"); }),
      Added("UnknownKernelRecord", "unknown_records",
            [](B b) { b.Record(perf::RecordType{40}, "SECRET"); }),
      Added("UnknownFeature", "unknown_features",
            [](B b) { b.RawFeature(perf::Feature{99}, "SECRET"); }),
  };
}

std::vector<PlantedLeak> AnonymousLeaks() {
  using B = RecordingBuilder&;
  constexpr sanitize::Policy kAnon = sanitize::Policy::kAnonymous;
  return {
      InSample("CodeAddress", "code_addresses", 0, {}, kAnon),
      Added(
          "EmptyKernelMapping", "code_addresses",
          [](B b) {
            b.Mmap("[kernel.kallsyms]_text", UINT64_MAX, 1,
                   {.pgoff = kTestKernelBase, .mode = perf::CpuMode::kKernel});
          },
          kAnon),
      InSample("Pid", "pids", 0, {}, kAnon),
      InSample("DataAddress", "data_addresses", perf::kSampleAddr, {.addr = kWord}, kAnon),
      InSample("PhysicalAddress", "data_addresses", perf::kSamplePhysAddr, {.phys_addr = kWord},
               kAnon),
      InSample("CgroupId", "containers", perf::kSampleCgroup, {.cgroup = kWord}, kAnon),
      InPayload("HarmlessEvent", "event_fields", "sched_switch", "SECRET", kAnon),
      {"BreakpointAddress",
       "data_addresses",
       kAnon,
       {.type = perf::kTypeBreakpoint, .sample_type = kPlainLayout, .config1 = kWord}},
      {"BreakpointName",
       "data_addresses",
       kAnon,
       {.name = "mem:0x404028:w", .type = perf::kTypeBreakpoint, .sample_type = kPlainLayout}},
      {"ProbeAddress",
       "data_addresses",
       kAnon,
       {.type = 8, .sample_type = kPlainLayout, .config2 = kWord}},
      Added(
          "Path", "paths", [](B b) { b.Mmap("/home/SECRET/lib.so", kCode + 0x1000, 0x1000); },
          kAnon),
      Added(
          "Inode", "inodes", [](B b) { b.Mmap("a", kCode + 0x1000, 0x1000, {.inode = kWord}); },
          kAnon),
      Added(
          "Host", "host", [](B b) { b.TextFeature(perf::Feature::kHostname, "SECRET"); }, kAnon),
      Added(
          "KernelBuild", "host",
          [](B b) { b.TextFeature(perf::Feature::kOsRelease, "6.1.0-SECRET"); }, kAnon),
      Added(
          "Cgroup", "containers", [](B b) { b.Cgroup(5, "/SECRET"); }, kAnon),
      Added(
          "Namespaces", "containers", [](B b) { b.Namespaces(4, kWord); }, kAnon),
      Added(
          "WallClock", "clock", [](B b) { b.Clock(kWord, 1); }, kAnon),
      Added(
          "Kallsyms", "kernel_tables",
          [](B b) {
            b.RawFeature(perf::Feature::kTracingData, BuildTracingData({}, {.kallsyms = "SECRET"}));
          },
          kAnon),
  };
}

class AuditOfLeak : public testing::TestWithParam<PlantedLeak> {};

TEST_P(AuditOfLeak, NamesItInEveryContainerAndNotInTheView) {
  const PlantedLeak& leak = GetParam();
  for (const ContainerSpec container :
       {ContainerSpec{}, ContainerSpec{.pipe = true},
        ContainerSpec{.compression = Compression::kZstd},
        ContainerSpec{.pipe = true, .compression = Compression::kZstd2, .chunk_size = 9}}) {
    const std::string raw = leak.Recording().Build(container);
    if (leak.forbidden_from == sanitize::Policy::kStandard) {
      EXPECT_THAT(Forbidden(raw), ElementsAre(leak.kind));
    } else {
      EXPECT_THAT(Forbidden(raw), IsEmpty());
    }
    EXPECT_THAT(Forbidden(raw, {.policy = sanitize::Policy::kAnonymous}), Contains(leak.kind));
    const audit::AuditReport report = OrDie(AuditBytes(raw));
    EXPECT_EQ(report.samples, 1);
    EXPECT_THAT(audit::AuditTable(report) + audit::AuditJson(report), Not(HasSubstr("SECRET")));

    for (const sanitize::Policy policy :
         {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
      const pipeline::ConvertOptions options{.view = {.policy = policy}};
      const std::string view =
          ExportOf(ProfileOf(raw, options), container.pipe ? exports::kPipeView : exports::kView);
      EXPECT_THAT(Forbidden(view, options.view), IsEmpty());
      EXPECT_TRUE(policy < leak.forbidden_from || view.find("SECRET") == std::string::npos);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Standard, AuditOfLeak, testing::ValuesIn(StandardLeaks()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Anonymous, AuditOfLeak, testing::ValuesIn(AnonymousLeaks()),
                         testing::PrintToStringParamName());

TEST(Audit, TrustsNothingAboutAViewThatWasTamperedWith) {
  const std::string view = ConvertOrDie(PlantedLeak().Recording().Build()).bytes;
  EXPECT_THAT(Forbidden(view), IsEmpty());
  EXPECT_THAT(Forbidden(view + "SECRET"), ElementsAre("padding"));
  // The bytes that follow the NUL of the mapping's name.
  EXPECT_THAT(Forbidden(std::string(view).replace(view.find("app\0\0"s), 5, "app\0S"s)),
              ElementsAre("padding"));
}

TEST(Audit, SeesAnUptimeInTheFirstTime) {
  RecordingBuilder builder;
  builder.At(3600'000'000'000).Comm("app");
  EXPECT_THAT(Forbidden(builder.Build(), {.policy = sanitize::Policy::kAnonymous}),
              Contains("clock"));
}

TEST(Audit, AllowsAChosenPayloadUnderTheStandardPolicyAlone) {
  const std::string raw = InPayload("", "", "sched_process_exec", "SECRET").Recording().Build();
  sanitize::ViewOptions options{.keep_payload = {"sched:sched_process_exec"}};
  const std::string view = ConvertOrDie(raw, {.view = options}).bytes;
  EXPECT_THAT(view, HasSubstr("SECRET"));
  EXPECT_THAT(Forbidden(view, options), IsEmpty());
  EXPECT_THAT(Forbidden(view), ElementsAre("payloads"));
  options.policy = sanitize::Policy::kAnonymous;
  EXPECT_THAT(Forbidden(view, options), Contains("event_fields"));
  EXPECT_THAT(ConvertOrDie(raw, {.view = options}).bytes, Not(HasSubstr("SECRET")));
}

TEST(Audit, AFrameNeedsCodeOfItsOwnProcessOrOfAnAncestor) {
  const SampleSpec sample{.ip = kCode, .callchain = {perf::kContextUser, kCode, kCode + 8}};
  RecordingBuilder builder = PlantedLeak().Recording();
  builder.Fork(2).Task(2).Fork(3).Task(3).Sample(sample);
  EXPECT_THAT(Forbidden(builder.Build()), IsEmpty());
  EXPECT_THAT(Forbidden(builder.Task(4).Sample(sample).Build()), ElementsAre("stray_frames"));
}

TEST(Audit, WalksDirectoriesAndUnfinishedFiles) {
  const TempDir dir;
  RecordingBuilder builder;
  builder.Sample({}).Part(2).Sample({}).Sample({});
  builder.WriteDirectory(dir / "threads", {.compression = Compression::kZstd});
  const audit::AuditReport report =
      OrDie(audit::AuditPerfData(OrDie(perf::RecordingFiles::FromPath(dir / "threads")), {}));
  const auto json = nlohmann::json::parse(audit::AuditJson(report));
  EXPECT_EQ(json["samples"], 3);
  EXPECT_EQ(json["passes"], false);
  EXPECT_EQ(json["findings"]["stack"]["count"], 3 * 512);

  const std::string unfinished = builder.Build({.unfinished = true});
  EXPECT_THAT(Forbidden(unfinished), ElementsAre("stack", "registers"));
  EXPECT_THAT(Forbidden(unfinished.substr(0, unfinished.size() - 1)),
              ElementsAre("unknown_records"));
}

TEST(Audit, NeverPassesAFileThatItCannotWalk) {
  const std::string raw = PlantedLeak().Recording().Build();
  for (size_t size = 0; size < raw.size(); ++size) {
    ASSERT_FALSE(AuditBytes(raw.substr(0, size))) << size;
  }
  const std::string newer = InSample("", "", 1ULL << 30, {}).Recording().Build();
  EXPECT_EQ(AuditBytes(newer).error().message, "event 0 has the unknown sample_type bit 30");
}

TEST(Audit, NamesEnvironmentVariablesButNotTokensThatLookLikeThem) {
  const std::string stack =
      "TAIL_OF=value\0HOME=/root\0http_proxy=x\0dG9rZW4x=\0MZXW6YQ==\0"
      "\1\0ALONE=1\0\0\0MiXed=1\0A1=b\0API_KEY=hunter2"s;
  audit::EnvironmentNames names;
  audit::FindEnvironmentNames(AsBytes(stack), names);
  EXPECT_THAT(names, ElementsAre("A1", "API_KEY", "HOME", "http_proxy"));

  const audit::AuditReport report =
      OrDie(AuditBytes(RecordingBuilder().Sample({.stack_tail = stack}).Build()));
  EXPECT_THAT(audit::AuditTable(report),
              testing::AllOf(HasSubstr("API_KEY"), Not(HasSubstr("hunter2"))));
}

TEST(Audit, TakesNoNameFromTheTornStringsPastTheLiveStack) {
  // What is left of "URL=/path/hunter2=x" once a record has overwritten its start.
  const audit::AuditReport report = OrDie(AuditBytes(
      RecordingBuilder()
          .Sample({.stack_tail = "\0HOME=/\0LANG=C\0"s, .stale = "\0hunter2=x\0TERM=dumb\0"s})
          .Build()));
  EXPECT_THAT(report.environment_names, ElementsAre("HOME", "LANG"));
}

}  // namespace
}  // namespace unwindfs
