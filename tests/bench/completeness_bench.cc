// Compares the callchains of each recording in a directory with those that perf unwinds.
//
//   completeness_bench DIRECTORY [SCRIPTS]
//
// perf runs twice: on the recording (plain), and on the copy that forget_maps.py makes (helped).
// Its unwinding takes minutes. With SCRIPTS, a directory, its output is kept there and reused.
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
  pipeline::ChainDecoder decoder;
  const auto chains = OrDie(pipeline::SplitChains(view.unwinding.chains));
  for (uint32_t number = 0; number < chains.size(); ++number) {
    const unwind::Unwound chain = OrDie(decoder.Decode(chains, number));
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

std::string RunScript(const std::string& name, const std::string& from, const std::string& to) {
  return ShellOrDie(fmt::format("python3 -B {} {} {}", Quote(SourcePath("tests/bench/" + name)),
                                Quote(from), Quote(to)));
}

// Prints its row, and returns the rows that say who is right where perf's chain goes another way.
std::string Measure(const std::filesystem::path& recording, const std::string& scripts,
                    const TempDir& scratch) {
  const std::string name = recording.stem();
  const std::string plain_script = scripts + "/" + name + ".txt";
  const std::string helped_script = scripts + "/" + name + ".helped.txt";
  const std::string our_script = scratch / "view.script";
  if (!std::filesystem::exists(plain_script)) PrintScript(recording, plain_script);
  if (!std::filesystem::exists(helped_script)) {
    RunScript("forget_maps.py", recording, scratch / "helped.data");
    PrintScript(scratch / "helped.data", helped_script);
  }
  const char* home = std::getenv("HOME");
  const ConvertedView view =
      ConvertPathOrDie(recording, {.search = {.owner_home = home != nullptr ? home : ""}});
  WriteFile(scratch / "view.data", view.bytes);
  PrintScript(scratch / "view.data", our_script);
  const std::vector<Stop> stop_of_sample = StopsOf(view);
  const Comparison plain = Compare(plain_script, our_script, stop_of_sample);
  const Comparison helped = Compare(helped_script, our_script, stop_of_sample);

  const StopCounts& stops = view.report.stops;
  const uint64_t stacks = plain.samples - stops[Stop::kNoUserStack];
  const uint64_t roots = stops[Stop::kReachedRoot];
  fmt::print("| {} | {} | {} | {} | {} | {} | {} |\n", name, stacks,
             Percent(plain.perf_complete, stacks), Percent(helped.perf_complete, stacks),
             Percent(roots, stacks), Percent(stops[Stop::kStackCopyExhausted], stacks),
             Percent(roots, stacks - stops[Stop::kStackCopyExhausted]));

  const auto departures = [&](std::string_view perf, const Comparison& result,
                              const std::string& script) {
    std::string verdicts = RunScript("departures.py", script, our_script);
    std::erase(verdicts, '\n');
    return fmt::format("| {} | {} | {} | {} | {} |\n", name, perf,
                       Percent(result.perf_is_prefix, result.samples),
                       result.samples - result.perf_is_prefix, verdicts);
  };
  return departures("plain", plain, plain_script) + departures("helped", helped, helped_script);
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
      "| Workload | Stacks | perf complete | perf complete, helped | unwindfs complete | Outgrew "
      "the copy | Complete, of the rest |\n|---|--:|--:|--:|--:|--:|--:|\n");
  std::string notes;
  for (const auto& recording : recordings) {
    notes += unwindfs::Measure(recording, argc == 3 ? argv[2] : scratch.path(), scratch);
  }
  fmt::print(
      "\n| Workload | perf | Is a prefix | Is not | Ours is shorter | Ours is impossible | perf's "
      "is impossible | Only ours is direct | Undecided "
      "|\n|---|---|--:|--:|--:|--:|--:|--:|--:|\n{}",
      notes);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "completeness_bench: {}\n", error.what());
  return 1;
}
