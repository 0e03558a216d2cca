#include "convert/explain/runtimes.h"

#include <fmt/core.h>

#include <algorithm>

#include "convert/base/text.h"

namespace unwindfs::explain {
namespace {

constexpr auto kRuntimes = std::to_array<Runtime>({
    {.name = "Java",
     .files = {"java", "libjvm"},
     .for_callers = "run java with -XX:+PreserveFramePointer",
     .for_names = "run `jcmd PID Compiler.perfmap` before it exits, or start java with "
                  "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
     .for_stale_map = "its map has only the code that was there when it was written, so have it "
                      "written just after the recording, and keep that short"},
    {.name = "node",
     .files = {"node", "nodejs", "libnode"},
     .for_callers = "run node with --perf-prof --perf-prof-unwinding-info and record with -k mono",
     .for_names = "run node with --perf-basic-prof, or with --perf-prof and record with -k mono",
     .for_map = "--perf-basic-prof"},
    {.name = "Python",
     .files = {"python", "libpython"},
     .for_callers = "from 3.13, run it with -X perf_jit and record with -k mono",
     .for_names = "run Python 3.12 or later with -X perf, and keep its /tmp/perf-PID.map",
     .is_interpreter = true,
     .for_map = "-X perf"},
    {.name = ".NET",
     .files = {"dotnet", "libcoreclr", "libclrjit"},
     .for_callers = "nothing helps with its stubs, which keep none",
     .for_names = "set DOTNET_PerfMapEnabled=1"},
    {.name = "Erlang",
     .files = {"beam"},
     .for_callers = "run erl with +JPperf true",
     .for_names = "run erl with +JPperf true",
     .has_one_flag = true},
    {.name = "Ruby",
     .files = {"ruby", "libruby"},
     .for_callers = "run Ruby 3.3 or later with --yjit-perf",
     .for_names = "run Ruby 3.3 or later with --yjit-perf",
     .has_one_flag = true},
});

constexpr Runtime kUnknownRuntime{
    .name = "an unknown runtime",
    .for_callers =
        "have it keep frame pointers, or write a jitdump with unwind tables and record "
        "with -k mono",
    .for_names = "have it write /tmp/perf-PID.map, or a jitdump and record with -k mono"};

constexpr std::string_view kClockAdvice = " and record with -k mono";
constexpr std::string_view kPrecompiledAdvice =
    "set DOTNET_ReadyToRun=0, so that it compiles its precompiled libraries too";
constexpr std::string_view kLostMapAdvice =
    "its /tmp/perf-PID.map is gone or was refused: convert while it is there, or put it in tmp/ "
    "under a --symfs";

std::string WithoutGivenClock(std::string_view advice, const RuntimeSigns& signs) {
  std::string text(advice);
  const size_t clock = signs.has_monotonic_clock ? text.find(kClockAdvice) : std::string::npos;
  return clock != std::string::npos ? text.erase(clock, kClockAdvice.size()) : text;
}

std::string AdviceForJitDump(const Runtime& runtime, const RuntimeSigns& signs) {
  return fmt::format(
      "its jitdump lacks that code, as that of a running process lacks the newest and that of a "
      "forked child may lack all: let it exit before you convert{}{}{}",
      signs.has_monotonic_clock ? "" : kClockAdvice,
      runtime.for_map.empty() ? "" : ", or have it write a map instead with ", runtime.for_map);
}

}  // namespace

std::string AdviceForCallers(const Runtime& runtime, const RuntimeSigns& signs) {
  if (signs.has_precompiled_code) return std::string(kPrecompiledAdvice);
  // An interpreter has JIT code only if it was given a flag.
  if (runtime.is_interpreter && !signs.has_jit_dump && !signs.has_names) {
    return std::string(kLostMapAdvice);
  }
  if (signs.has_jit_dump && !runtime.for_map.empty() &&
      (runtime.is_interpreter || !signs.is_mostly_whole)) {
    return AdviceForJitDump(runtime, signs);
  }
  const bool has_flag =
      signs.is_mostly_whole || (runtime.has_one_flag && (signs.has_names || signs.has_jit_dump));
  return has_flag ? "no further flag helps" : WithoutGivenClock(runtime.for_callers, signs);
}

std::string AdviceForNames(const Runtime& runtime, const RuntimeSigns& signs) {
  if (signs.has_precompiled_code) {
    return fmt::format("{}{}{}", signs.has_names ? "" : runtime.for_names,
                       signs.has_names ? "" : ", and ", kPrecompiledAdvice);
  }
  if (signs.has_jit_dump) return AdviceForJitDump(runtime, signs);
  if (signs.has_names) {
    return std::string(runtime.for_stale_map.empty() ? "its map does not list that code"
                                                     : runtime.for_stale_map);
  }
  return WithoutGivenClock(runtime.is_interpreter ? kLostMapAdvice : runtime.for_names, signs);
}

const Runtime* RuntimeOfFile(std::string_view path) {
  // "libpython3.12.so.1.0", "node (deleted)", and the anonymous policy's "java~2".
  std::string_view stem = BaseName(path);
  stem = stem.substr(0, stem.find_first_of("0123456789.~ "));
  const auto* found = std::ranges::find_if(kRuntimes, [stem](const Runtime& runtime) {
    return std::ranges::count(runtime.files, stem) > 0;
  });
  return stem.empty() || found == kRuntimes.end() ? nullptr : found;
}

const Runtime& UnknownRuntime() { return kUnknownRuntime; }

}  // namespace unwindfs::explain
