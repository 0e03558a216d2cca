// Runs `unwindfs convert --format` on real recordings, and takes text formats apart.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/perf_tools.h"

namespace unwindfs {

inline constexpr const char* kFlamegraphPl = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

// main -> shapes::Spinner<int>::Outer, into which Middle and Leaf are inlined; then the kernel.
inline constexpr std::string_view kSpinnerProgram = R"(#include <fcntl.h>
#include <time.h>
#include <unistd.h>
namespace shapes {
template <typename T> struct Spinner {
  volatile T x = 0;
  __attribute__((always_inline)) void Leaf(int n) { for (int i = 0; i < n; ++i) x = x + i; }
  __attribute__((always_inline)) void Middle(int n) { Leaf(n); for (int i = 0; i < n; ++i) x = x ^ i; }
  __attribute__((noinline)) void Outer(int n) { Middle(n); x = x + 2; }
};
}
extern "C" __attribute__((noinline)) void never_sampled_function() { write(1, "UNSAMPLED-DATA", 14); }
static char block[1 << 20];
int main(int argc, char**) {
  if (argc > 5) never_sampled_function();
  shapes::Spinner<int> spinner;
  const int zero = open("/dev/zero", O_RDONLY);
  while (clock() < CLOCKS_PER_SEC / 8) {
    spinner.Outer(200000 * argc);
    for (int i = 0; i < 10; ++i) read(zero, block, sizeof block);
    usleep(1);
  }
})";

inline std::vector<std::string> SplitOn(const std::string& text, char separator = '\n') {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

class Exports : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  // Makes raw.data. perf keeps no copy of the binaries.
  void RecordSpinner(const std::string& options = "-e cpu-clock -c 1000000",
                     const std::string& flags = "") {
    Compile("spinner", kSpinnerProgram, "-O2 -g -w " + flags, "g++ -x c++");
    Record("raw.data", "./spinner", options + " -N --call-graph dwarf");
  }

  // Makes raw.data, and gives the program's own timings: nothing if the event cannot be recorded.
  std::string RecordWaits(const std::string& switch_event) {
    Compile("waits", ReadFile(SourcePath("tests/e2e/exports/programs/waits.c")), "-O1 -g -pthread");
    if (Run("perf stat --all-kernel -e " + switch_event + " true").status != 0) return "";
    return RunOrDie(
        "perf record --no-bpf-event -N -o raw.data -m 4M --call-graph dwarf,2048 --switch-events "
        "-e cpu-clock/freq=999/ -e " +
        switch_event + " ./waits");
  }

  // A command that prints a page once its scripts have run.
  static std::string Chromium(const std::string& url,
                              const std::string& options = "--disable-gpu") {
    return fmt::format(
        "timeout 300 chromium --headless {} --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync "
        "--user-data-dir=browser {} --window-size=1220,800 --dump-dom {}",
        options, geteuid() == 0 ? "--no-sandbox" : "", Quote(url));
  }

  // Gives the output's name.
  std::string Export(const std::string& format, const std::string& output,
                     const std::string& options = "") {
    RunOrDie(fmt::format("{} convert raw.data --format {} -o {} {}", Quote(UnwindfsPath()), format,
                         output, options));
    return output;
  }
  std::string ExportedText(const std::string& format, const std::string& options = "") {
    return ReadFile(*this / Export(format, "exported", options));
  }

  // What perf finds in a recording, by event.
  struct Counted {
    uint64_t samples = 0;
    uint64_t weight = 0;
  };
  std::map<std::string, Counted> PerfTotals(const std::string& file) {
    std::map<std::string, Counted> totals;
    std::istringstream in(RunOrDie("perf script -G -F period,event -i " + file));
    uint64_t period = 0;
    for (std::string event; in >> period >> event;) {
      event.pop_back();
      totals[event].samples += 1;
      totals[event].weight += period;
    }
    return totals;
  }
};

}  // namespace unwindfs
