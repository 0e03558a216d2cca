// Advice that can be followed: no flag that was given, and only the causes that matter.
#include "convert/explain/advice.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>

#include "convert/explain/explain.h"
#include "convert/explain/runtimes.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/profile/profile.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// For a process of that name whose chains all stop in JIT code, of which half may have a name.
std::string JitAdvice(const std::string& comm, bool has_names,
                      const std::string& also_mapped = "") {
  RecordingBuilder builder;
  builder.Comm(comm).Mmap("//anon", 0x10000, 0x1000);
  if (!also_mapped.empty()) builder.Mmap(also_mapped, 0x20000, 0x1000);
  for (const uint64_t ip : {0x10010, 0x10020}) builder.Sample({.ip = ip, .stack = {1, 2}});
  const ConvertedView view = ConvertOrDie(builder.Build());
  const UniqueFd file = MemoryFileWith(view.bytes);
  profile::Profile profile = OrDie(pipeline::ProfileOfView(file.get(), view.report));
  profile.has_names = true;
  OrDie(profile::ReadSamples(profile, profile::ProfileDetail::kStacks));
  if (has_names) {
    profile.names[profile::ModuleKey(profile.table.modules[0])].Add(0x10010, {.symbol = {"f"}});
  }
  profile::AttachNames(profile.names, profile.table);
  return explain::ExplainText(view.report, explain::CoverageOf(profile));
}

TEST(Advice, GivesARuntimesFlagOnlyIfItsCodeHasNoNames) {
  for (const auto& [comm, flag] : {std::pair("ruby", "--yjit-perf"),
                                   {"beam.smp", "+JPperf"},
                                   {"dotnet", "DOTNET_PerfMapEnabled"},
                                   {"node", "--perf-basic-prof"},
                                   {"java", "DumpPerfMapAtExit"}}) {
    EXPECT_THAT(JitAdvice(comm, false), HasSubstr(flag));
    EXPECT_THAT(JitAdvice(comm, true), Not(HasSubstr(flag)));
  }
}

TEST(Advice, SaysWhyAJitdumpLacksCodeAndDoesNotAskForOne) {
  for (const char* comm : {"python3.13", "node", "beam.smp"}) {
    EXPECT_THAT(JitAdvice(comm, false, "/gone/jit-4242.dump"),
                AllOf(ContainsRegex("running process.*forked child"),
                      Not(ContainsRegex("perf_jit|--perf-prof|JPperf"))));
  }
}

TEST(Advice, AsksForTheMonotonicClockOnlyIfItWasNotUsed) {
  const explain::Runtime& node = *explain::RuntimeOfFile("node");
  for (const bool has_dump : {false, true}) {
    for (const auto advise : {explain::AdviceForCallers, explain::AdviceForNames}) {
      EXPECT_THAT(advise(node, {.has_jit_dump = has_dump}), HasSubstr("-k mono"));
      EXPECT_THAT(advise(node, {.has_jit_dump = has_dump, .has_monotonic_clock = true}),
                  Not(HasSubstr("-k mono")));
    }
  }
}

TEST(Advice, HasDotnetCompileItsPrecompiledCodeOnlyIfThatRan) {
  const explain::Runtime& dotnet = *explain::RuntimeOfFile("libcoreclr.so");
  EXPECT_THAT(explain::AdviceForNames(dotnet, {.has_names = true, .has_precompiled_code = true}),
              AllOf(HasSubstr("DOTNET_ReadyToRun=0"), Not(HasSubstr("PerfMapEnabled"))));
  EXPECT_THAT(explain::AdviceForCallers(dotnet, {.has_names = true}), Not(HasSubstr("DOTNET_")));
}

TEST(Advice, AsksForNoLargerCopyWhenOneEndedAtAnUntouchedPage) {
  const auto advice = [](size_t words) {
    // The frame record is beyond the 512 bytes of the copy.
    RecordingBuilder builder;
    builder.Mmap("//anon", 0x10000, 0x1000)
        .Sample({.ip = 0x10010, .fp = kTestSp + 0x8000, .stack = std::vector<uint64_t>(words)});
    return explain::ExplainText(ConvertOrDie(builder.Build()).report);
  };
  EXPECT_THAT(advice(64), HasSubstr("--call-graph dwarf,"));
  EXPECT_THAT(advice(5), AllOf(HasSubstr("never touched"), Not(HasSubstr("--call-graph dwarf,"))));
}

TEST(Advice, SumsUpTheCausesThatDoNotMatter) {
  profile::Report report{.samples = 10'000};
  report.stops[Stop::kReachedRoot] = 6'700;
  for (int library = 0; library <= 30; ++library) {
    profile::LibraryReport& added = report.libraries.emplace_back(profile::LibraryReport{
        .path = "/lib" + std::to_string(library), .status = BinaryStatus::kMissing});
    report.stops[Stop::kNoBinary] += added.stops[Stop::kNoBinary] = library == 7 ? 3'000 : 10;
  }
  const std::string text = explain::ExplainText(report);
  EXPECT_THAT(text, AllOf(HasSubstr("30% of stacks stop in /lib7"),
                          HasSubstr("2.9% of stacks stop for 29 lesser causes")));
  EXPECT_LT(std::ranges::count(text, '\n'), 15);
}

}  // namespace
}  // namespace unwindfs
