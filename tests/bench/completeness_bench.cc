// Compares the callchains of each recording in a directory with those that perf unwinds.
//
//   completeness_bench DIRECTORY [SCRIPTS]
//
// perf's unwinding takes minutes. With SCRIPTS, a directory, its output is kept there and reused.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "convert/pipeline/chain_codec.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/shell.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

struct PrintedSample {
  std::string heading;              // Its thread and time.
  std::vector<std::string> frames;  // User frames, leaf first: "1139 (/tmp/app)".
};

void PrintScript(const std::string& recording, const std::string& output) {
  ShellOrDie(
      fmt::format("perf script --no-inline --ns --max-stack 8191 -F tid,time,ip,dso -i {} >{}.part "
                  "&& mv {}.part {}",
                  Quote(recording), Quote(output), Quote(output), Quote(output)));
}

// A frame that perf shows outside every mapping is dropped: it is a stack word, not a caller.
bool ReadSample(std::istream& in, PrintedSample& sample) {
  sample.frames.clear();
  if (!std::getline(in, sample.heading)) return false;
  for (std::string line; std::getline(in, line) && !line.empty();) {
    line.erase(0, line.find_first_not_of(" \t"));
    const bool is_kernel = line.find(' ') == 16 && line.starts_with("ffff");
    if (!is_kernel && !line.ends_with("([unknown])")) sample.frames.push_back(line);
  }
  return true;
}

// Why each sample of the view stops.
std::vector<Stop> StopsOf(const ConvertedView& view) {
  std::map<std::vector<uint64_t>, Stop> by_chain;
  ChainDecoder decoder;
  const auto chains = OrDie(SplitChains(view.unwinding.chains));
  for (uint32_t number = 0; number < chains.size(); ++number) {
    const Unwound chain = OrDie(decoder.Decode(chains, number));
    std::vector<uint64_t> frames;
    for (const RuntimeAddr frame : chain.frames) frames.push_back(Raw(frame));
    by_chain[frames] = chain.stop;
  }
  std::vector<Stop> stops;
  stops.reserve(view.user_chains.size());
  for (const auto& chain : view.user_chains) stops.push_back(by_chain.at(chain));
  return stops;
}

struct Comparison {
  uint64_t samples = 0;
  uint64_t perf_complete = 0;
  uint64_t perf_is_prefix = 0;
};

Comparison Compare(const std::string& perfs_script, const std::string& our_script,
                   const std::vector<Stop>& stops) {
  std::ifstream perfs_lines(perfs_script);
  std::ifstream our_lines(our_script);
  Comparison result;
  PrintedSample perfs;
  PrintedSample ours;
  for (const Stop stop : stops) {
    if (!ReadSample(perfs_lines, perfs) || !ReadSample(our_lines, ours) ||
        perfs.heading != ours.heading) {
      throw std::runtime_error("the view and the recording differ at sample " + ours.heading);
    }
    ++result.samples;
    if (stop == Stop::kReachedRoot && perfs.frames == ours.frames) ++result.perf_complete;
    const auto differs = std::mismatch(perfs.frames.begin(), perfs.frames.end(),
                                       ours.frames.begin(), ours.frames.end());
    if (differs.first == perfs.frames.end()) ++result.perf_is_prefix;
  }
  return result;
}

std::string Percent(uint64_t count, uint64_t total) {
  return fmt::format("{:.2f}%", 100.0 * static_cast<double>(count) / static_cast<double>(total));
}

// Prints its row, and returns the row that says who is right where perf's chain goes another way.
std::string Measure(const std::filesystem::path& recording, const std::string& scripts,
                    const TempDir& scratch) {
  const std::string name = recording.stem();
  const std::string perfs_script = scripts + "/" + name + ".txt";
  if (!std::filesystem::exists(perfs_script)) PrintScript(recording, perfs_script);
  const char* home = std::getenv("HOME");
  const ConvertedView view =
      ConvertPathOrDie(recording, {.search = {.owner_home = home != nullptr ? home : ""}});
  WriteFile(scratch / "view.data", view.bytes);
  PrintScript(scratch / "view.data", scratch / "view.script");
  const Comparison result = Compare(perfs_script, scratch / "view.script", StopsOf(view));

  const StopCounts& stops = view.report.stops;
  const uint64_t stacks = result.samples - stops[Stop::kNoUserStack];
  const uint64_t roots = stops[Stop::kReachedRoot];
  fmt::print("| {} | {} | {} | {} | {} | {} | {} |\n", name, stacks,
             Percent(result.perf_complete, stacks), Percent(roots, stacks),
             Percent(stops[Stop::kStackCopyExhausted], stacks),
             Percent(roots, stacks - stops[Stop::kStackCopyExhausted]),
             Percent(result.perf_is_prefix, result.samples));

  return fmt::format("| {} | {} | {} |\n", name, result.samples - result.perf_is_prefix,
                     ShellOrDie(fmt::format("python3 {} {} {} | tr -d '\\n'",
                                            Quote(SourcePath("tests/bench/departures.py")),
                                            Quote(perfs_script), Quote(scratch / "view.script"))));
}

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) {
    fmt::print(stderr, "usage: completeness_bench DIRECTORY [SCRIPTS]\n");
    return 2;
  }
  const unwindfs::TempDir scratch;
  std::set<std::filesystem::path> recordings;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    if (entry.path().extension() == ".data") recordings.insert(entry.path());
  }
  fmt::print(
      "| Workload | Stacks | perf complete | unwindfs complete | Outgrew the copy | Complete, of "
      "the rest "
      "| perf's chain is a prefix |\n|---|--:|--:|--:|--:|--:|--:|\n");
  std::string notes;
  for (const auto& recording : recordings) {
    notes += unwindfs::Measure(recording, argc == 3 ? argv[2] : scratch.path(), scratch);
  }
  fmt::print(
      "\n| Workload | Not a prefix | Ours is shorter | Ours is impossible | perf's is impossible | "
      "Only ours is direct | Undecided |\n|---|--:|--:|--:|--:|--:|--:|\n{}",
      notes);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "completeness_bench: {}\n", error.what());
  return 1;
}
