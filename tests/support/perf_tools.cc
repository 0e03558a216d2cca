#include "tests/support/perf_tools.h"

#include <fmt/core.h>

#include <sstream>
#include <stdexcept>

namespace unwindfs {
namespace {

std::string WithoutOuterSpaces(const std::string& text) {
  const size_t start = text.find_first_not_of(" \t");
  if (start == std::string::npos) return "";
  return text.substr(start, text.find_last_not_of(" \t") - start + 1);
}

// "    1139 leaf (/tmp/app)"
ScriptFrame ParseScriptFrame(const std::string& line) {
  size_t address_end = 0;
  const uint64_t address = std::stoull(line, &address_end, 16);
  size_t dso = line.rfind(" (");
  if (line.ends_with(" (deleted))")) dso = line.rfind(" (", dso - 1);
  if (dso == std::string::npos) throw std::runtime_error("not a frame: " + line);
  return {.address = address,
          .symbol = WithoutOuterSpaces(line.substr(address_end, dso - address_end)),
          .dso = line.substr(dso + 2, line.rfind(')') - dso - 2)};
}

// "app  12/13  cpu-clock:", then the only frame if the event has no callchains.
ScriptSample ParseScriptHeading(const std::string& line) {
  for (size_t slash = line.find('/'); slash != std::string::npos;
       slash = line.find('/', slash + 1)) {
    const size_t start = line.rfind(' ', slash);
    if (start == std::string::npos) continue;
    std::istringstream in(line.substr(start));
    ScriptSample sample{.comm = WithoutOuterSpaces(line.substr(0, start))};
    char separator = 0;
    if (!(in >> sample.pid >> separator >> sample.tid >> sample.event) || separator != '/' ||
        !sample.event.ends_with(':')) {
      continue;
    }
    sample.event.pop_back();
    std::string rest;
    std::getline(in, rest);
    if (!WithoutOuterSpaces(rest).empty()) sample.frames.push_back(ParseScriptFrame(rest));
    return sample;
  }
  throw std::runtime_error("not a sample: " + line);
}

}  // namespace

const std::string_view kChainProgram = R"(
#include <stdlib.h>
#include <time.h>
#define KEEP __attribute__((noinline, noclone))
volatile unsigned long sink;
KEEP void leaf(void) { for (int i = 0; i < 2000000; i++) sink += i; }
KEEP void middle(void) { leaf(); sink++; }
KEEP void outer(void) { middle(); sink++; }
int main(int argc, char** argv) {
  static const volatile char reversed[] = "c9a3f0-TERCES-KCATS";
  volatile char secret[sizeof reversed] = {0};
  for (unsigned i = 0; i + 1 < sizeof reversed; i++) secret[i] = reversed[sizeof reversed - 2 - i];
  const long ticks = (argc > 1 ? atol(argv[1]) : 100) * (CLOCKS_PER_SEC / 1000);
  do outer(); while (clock() < ticks);
  return secret[0] == 0;
}
)";

std::vector<ScriptFrame> ScriptSample::UserFrames() const {
  std::vector<ScriptFrame> user;
  for (const ScriptFrame& frame : frames) {
    if (!frame.is_kernel()) user.push_back(frame);
  }
  return user;
}

std::string ScriptSample::UserChain() const {
  std::string chain;
  for (const ScriptFrame& frame : UserFrames()) {
    chain.insert(0, chain.empty() ? frame.symbol : frame.symbol + ";");
  }
  return chain;
}

std::string PerfSandbox::Command(const std::string& command) const {
  return fmt::format(
      "cd {0} || exit; export HOME={0} PAGER=cat LC_ALL=C DEBUGINFOD_URLS=; "
      "unset XDG_STATE_HOME XDG_CACHE_HOME PERF_BUILDID_DIR; {1}",
      Quote(path()), command);
}

std::string PerfSandbox::Compile(const std::string& name, std::string_view source,
                                 const std::string& flags, const std::string& compiler) const {
  std::string program = *this / name;
  WriteFile(program + ".c", source);
  RunOrDie(fmt::format("{} {} -o {} {}", compiler, Quote(program + ".c"), Quote(program), flags));
  return program;
}

std::string PerfSandbox::Record(const std::string& name, const std::string& command,
                                const std::string& options) const {
  // Without --no-bpf-event, perf waits up to a second for its side-band thread when it ends.
  // Its default buffer holds 60 stack copies, so a busy machine would lose samples.
  RunOrDie(fmt::format("perf record --no-bpf-event -m 4M {} -o {} -- {}", options, Quote(name),
                       command));
  return *this / name;
}

std::vector<ScriptSample> PerfSandbox::Script(const std::string& path,
                                              const std::string& options) const {
  std::istringstream lines(RunOrDie(fmt::format(
      "perf script --no-inline -F comm,pid,tid,event,ip,sym,dso {} -i {}", options, Quote(path))));
  std::vector<ScriptSample> samples;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('\t') && !samples.empty()) {
      samples.back().frames.push_back(ParseScriptFrame(line));
    } else if (!WithoutOuterSpaces(line).empty()) {
      samples.push_back(ParseScriptHeading(line));
    }
  }
  return samples;
}

uint64_t PerfSandbox::CountSamples(const std::string& path) const {
  // With --stats, perf 6.1 does not step over a pipe's tracing data. A full dump ends the same way.
  const std::string stats =
      RunOrDie(fmt::format("perf report --stats -i {0} | grep ' events:' || "
                           "perf report -D -i {0} | grep ' events:'",
                           Quote(path)));
  if (stats.find("TOTAL events:") == std::string::npos) throw std::runtime_error("no statistics");
  constexpr std::string_view kLabel = " SAMPLE events:";
  const size_t at = stats.find(kLabel);
  return at == std::string::npos ? 0 : std::stoull(stats.substr(at + kLabel.size()));
}

bool CanRecord() { return HasTool("gcc") && Shell("perf stat -e cpu-clock -- true").status == 0; }

}  // namespace unwindfs
