#include "convert/explain/runtimes.h"

#include <algorithm>

#include "convert/base/text.h"

namespace unwindfs::explain {
namespace {

constexpr auto kRuntimes = std::to_array<Runtime>({
    {"Java",
     {"java", "libjvm"},
     "run java with -XX:+PreserveFramePointer",
     "run `jcmd PID Compiler.perfmap` before it exits, or start java with "
     "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {"node",
     {"node", "nodejs", "libnode"},
     "run node with --perf-prof --perf-prof-unwinding-info, and record with -k mono",
     "run node with --perf-basic-prof, or with --perf-prof and record with -k mono"},
    {"Python",
     {"python", "libpython"},
     "run it with -X perf and keep its /tmp/perf-PID.map, or from 3.13 with -X perf_jit and record "
     "with -k mono",
     "run Python 3.12 or later with -X perf, and keep its /tmp/perf-PID.map, or with -X perf_jit "
     "its /tmp/jit-PID.dump",
     true},
    {".NET",
     {"dotnet", "libcoreclr", "libclrjit"},
     "nothing helps with its stubs, which keep none",
     "set DOTNET_PerfMapEnabled=1"},
    {"Erlang", {"beam"}, "run erl with +JPperf true", "run erl with +JPperf true"},
    {"Ruby",
     {"ruby", "libruby"},
     "run Ruby 3.3 or later with --yjit-perf",
     "run Ruby 3.3 or later with --yjit-perf"},
});

constexpr Runtime kUnknownRuntime{
    "an unknown runtime",
    {},
    "have it keep frame pointers, or write a jitdump with unwind tables and record with -k mono",
    "have it write /tmp/perf-PID.map, or a jitdump and record with -k mono"};

}  // namespace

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
