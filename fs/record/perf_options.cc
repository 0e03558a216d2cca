#include "fs/record/perf_options.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "convert/perfdata/anchors.h"

namespace unwindfs::record {
namespace {

enum class PerfValue { kNone, kAttached, kRequired };  // An attached one is optional.

struct KnownPerfOption {
  std::string_view name;
  char letter = 0;
  PerfValue value = PerfValue::kRequired;
};

// Those of perf 6.1 to 7.3 that take a value, and the flags that matter here.
constexpr auto kKnownPerfOptions = std::to_array<KnownPerfOption>({
    {"all-cpus", 'a', PerfValue::kNone},
    {"branch-any", 'b', PerfValue::kNone},
    {"intr-regs", 'I', PerfValue::kAttached},
    {"snapshot", 'S', PerfValue::kAttached},
    {"compression-level", 'z', PerfValue::kAttached},
    {"branch-filter", 'j'},
    {"cgroup", 'G'},
    {"clockid", 'k'},
    {"count", 'c'},
    {"cpu", 'C'},
    {"delay", 'D'},
    {"event", 'e'},
    {"freq", 'F'},
    {"mmap-pages", 'm'},
    {"output", 'o'},
    {"pid", 'p'},
    {"realtime", 'r'},
    {"tid", 't'},
    {"uid", 'u'},
    {"aio", 0, PerfValue::kAttached},
    {"dry-run", 0, PerfValue::kNone},
    {"kcore", 0, PerfValue::kNone},
    {"kernel-callchains", 0, PerfValue::kNone},
    {"off-cpu", 0, PerfValue::kNone},
    {"overwrite", 0, PerfValue::kNone},
    {"switch-output", 0, PerfValue::kAttached},
    {"tail-synthesize", 0, PerfValue::kNone},
    {"timestamp", 'T', PerfValue::kNone},
    {"timestamp-filename", 0, PerfValue::kNone},
    {"affinity"},
    {"call-graph"},
    {"clang-opt"},
    {"clang-path"},
    {"control"},
    {"filter"},
    {"max-size"},
    {"mmap-flush"},
    {"num-thread-synthesize"},
    {"off-cpu-thresh"},
    {"pfm-events"},
    {"proc-map-timeout"},
    {"setup-filter"},
    {"switch-max-files"},
    {"switch-output-event"},
    {"synth"},
    {"vmlinux"},
});
// With these perf writes other files than the one that it is given, or none.
constexpr auto kRefusedPerfOptions =
    std::to_array<std::string_view>({"switch-output", "switch-output-event", "timestamp-filename",
                                     "kcore", "dry-run", "overwrite"});

constexpr unsigned kOwnHertz = 1999;  // Out of step with timers, like the customary 99.
constexpr unsigned kWindowHertz = 19;
constexpr unsigned kPerfHertz = 4000;  // perf's default.
// At half of perf's rate, twice its copy makes no more traffic, and leaves less to be inferred.
constexpr unsigned kOwnCopyBytes = 16384;
// In a pipe an anchor costs only its copying. In a file, one in 50 adds a sixth to the size.
constexpr unsigned kSamplesPerAnchor = 16;
constexpr unsigned kSamplesPerStoredAnchor = 50;

template <typename Key>
const KnownPerfOption* FindKnown(Key KnownPerfOption::*member, Key key) {
  const auto* known = std::ranges::find(kKnownPerfOptions, key, member);
  return known == kKnownPerfOptions.end() ? nullptr : known;
}

// perf takes any beginning of a name that is no other option's.
const KnownPerfOption* FindByName(std::string_view name) {
  if (const auto* exact = FindKnown(&KnownPerfOption::name, name)) return exact;
  const auto is_meant = [name](const KnownPerfOption& known) {
    return known.name.starts_with(name);
  };
  return std::ranges::count_if(kKnownPerfOptions, is_meant) == 1
             ? std::ranges::find_if(kKnownPerfOptions, is_meant)
             : nullptr;
}

Result<> TakeValue(std::span<const std::string>& words, PerfOption& option) {
  if (words.empty() || words[0] == "--") return Fail("{} needs a value", option.words[0]);
  option.value = option.words.emplace_back(words[0]);
  words = words.subspan(1);
  return {};
}

Result<PerfOption> TakeLongOption(const std::string& word, std::span<const std::string>& rest) {
  const size_t equals = word.find('=');
  PerfOption option{.name = word.substr(0, equals).substr(2), .words = {word}};
  const KnownPerfOption* known = FindByName(option.name);
  if (known != nullptr) option.name = known->name;
  if (std::ranges::count(kRefusedPerfOptions, option.name) > 0) {
    return Fail("`record` writes one file as it goes, so it cannot take perf's --{}", option.name);
  }
  if (equals != std::string::npos) {
    option.value = word.substr(equals + 1);
  } else if (known != nullptr && known->value == PerfValue::kRequired) {
    TRY(TakeValue(rest, option));
  }
  return option;
}

bool NamesEvent(const RecordOptions& options, std::string_view event) {
  return std::ranges::any_of(options.perf, [event](const PerfOption& option) {
    return option.name == "event" && option.value.find(event) != std::string::npos;
  });
}

// With --call-graph dwarf, perf copies the user's stacks all the same.
bool WantsOnlyKernelChains(const RecordOptions& options) {
  return options.Find("kernel-callchains") != nullptr;
}

// False when the user has asked for no stack copies, or for copies as large as an anchor's.
bool WantsAnchors(const RecordOptions& options) {
  const auto may_copy_stacks = [](const PerfOption& option) {
    return option.name == "event" && (option.value.find("call-graph=") == std::string::npos ||
                                      option.value.find("call-graph=dwarf") != std::string::npos);
  };
  if (options.Find("event") != nullptr && std::ranges::none_of(options.perf, may_copy_stacks)) {
    return false;
  }
  if (WantsOnlyKernelChains(options)) return false;
  const PerfOption* graph = options.Find("call-graph");
  if (graph == nullptr) return !NamesEvent(options, perf::kAnchorEventName);
  return graph->value.starts_with("dwarf") &&
         !graph->value.ends_with(std::to_string(perf::kLargestStackCopy));
}

// At the rate of windows, that is cheap.
bool CopiesWholeStacks(const RecordOptions& options) {
  constexpr unsigned kMostHertz = 200;
  const PerfOption* rate = options.Find("freq");
  unsigned hertz = kWindowHertz;
  return options.every && options.Find("call-graph") == nullptr &&
         options.Find("count") == nullptr &&
         (rate == nullptr || absl::SimpleAtoi(rate->value, &hertz)) && hertz <= kMostHertz;
}

bool WantsLbrChains(const RecordOptions& options) {
  const PerfOption* graph = options.Find("call-graph");
  return graph != nullptr && graph->value.starts_with("lbr");
}

bool WantsBranches(const RecordOptions& options) {
  return options.Find("branch-any") != nullptr || options.Find("branch-filter") != nullptr ||
         WantsLbrChains(options);
}

// perf asks every event for the branches that the user wants, and a software event has none.
std::string SoftwareEvent(const RecordOptions& options, std::string_view event, std::string terms) {
  if (WantsLbrChains(options)) terms += ",call-graph=dwarf";
  if (WantsBranches(options)) terms += ",branch_type=no";
  // A switch happens in the kernel. Without the "k", a perf that may not sample there would carry
  // on in user mode, and record none.
  return fmt::format("--event={}/{}/{}", event, terms, event == "context-switches" ? "k" : "");
}

// These follow the user's, the first of which is the one that exports show.
void AddOwnEvents(const RecordOptions& options, unsigned hertz, std::vector<std::string>& words) {
  if (options.wall) {
    words.emplace_back("--switch-events");
    words.emplace_back("--timestamp");  // --per-thread leaves times out.
    if (!NamesEvent(options, "context-switches") && !NamesEvent(options, "sched:sched_switch")) {
      // Switches are too many for the largest copy.
      const char* copy = CopiesWholeStacks(options) ? ",call-graph=dwarf,stack-size=8192" : "";
      words.push_back(SoftwareEvent(options, "context-switches",
                                    fmt::format("name=context-switches,period=1{}", copy)));
    }
  }
  if (!WantsAnchors(options)) return;
  const auto add_anchor = [&](std::string_view event, uint64_t period) {
    words.push_back(
        SoftwareEvent(options, event,
                      fmt::format("name={},period={},call-graph=dwarf,stack-size={}",
                                  perf::kAnchorEventName, period, perf::kLargestStackCopy)));
  };
  const uint64_t every = options.raw ? kSamplesPerStoredAnchor : kSamplesPerAnchor;
  if (!CopiesWholeStacks(options)) add_anchor("cpu-clock", every * 1'000'000'000 / hertz);
  // A thread that mostly waits is seldom sampled by the clock. An odd period does not fall in step
  // with a loop of two or four waits.
  if (options.wall) add_anchor("context-switches", every + 1);
}

}  // namespace

Result<std::vector<PerfOption>> TakePerfOptions(std::span<const std::string>& words) {
  const std::string& word = words[0];
  words = words.subspan(1);
  if (word.starts_with("--")) return std::vector{TRY(TakeLongOption(word, words))};

  std::vector<PerfOption> options;
  for (size_t at = 1; at < word.size(); ++at) {
    const KnownPerfOption* known = FindKnown(&KnownPerfOption::letter, word[at]);
    PerfOption& option = options.emplace_back(PerfOption{.words = {std::string{'-', word[at]}}});
    if (known != nullptr) option.name = known->name;
    if (known == nullptr || known->value == PerfValue::kNone) continue;
    option.value = word.substr(at + 1);
    option.words[0] += option.value;
    if (option.value.empty() && known->value == PerfValue::kRequired) TRY(TakeValue(words, option));
    break;
  }
  return options;
}

const PerfOption* RecordOptions::Find(std::string_view name) const {
  const auto found = std::ranges::find(perf.rbegin(), perf.rend(), name, &PerfOption::name);
  return found == perf.rend() ? nullptr : &*found;
}

bool RecordOptions::IsSystemWide() const {
  return Find("all-cpus") != nullptr || Find("cpu") != nullptr || Find("cgroup") != nullptr;
}

bool RecordOptions::HasTarget() const {
  return IsSystemWide() || Find("pid") != nullptr || Find("tid") != nullptr ||
         Find("uid") != nullptr;
}

Result<std::optional<std::string>> RecordOptions::Cgroup() const {
  std::optional<std::string> cgroup;
  for (const PerfOption& option : perf) {
    if (option.name != "cgroup") continue;
    for (const absl::string_view name : absl::StrSplit(option.value, ',')) {
      if (name.empty() || (cgroup && *cgroup != name)) {
        return Fail(
            "-G takes one cgroup here, which covers every event: give the parent of those that "
            "you want, or record each of them by itself");
      }
      cgroup.emplace(name);
    }
  }
  return cgroup;
}

Result<std::vector<std::string>> PerfArguments(const RecordOptions& options,
                                               const PerfSettings& settings) {
  std::vector<std::string> words = {"--call-graph=dwarf"};
  if (settings.has_build_ids_in_mappings) words.emplace_back("--buildid-mmap");
  if (options.Find("clockid") == nullptr) words.emplace_back("--clockid=monotonic");
  if (options.Find("mmap-pages") == nullptr) {
    words.push_back(fmt::format("--mmap-pages={}K", settings.buffer_bytes >> 10));
  }
  // perf falls back to user mode by itself, but still asks for the kernel's frames, which recent
  // kernels refuse.
  if (!settings.may_sample_kernel) words.emplace_back("--user-callchains");
  // The thread with which perf follows BPF programs takes a second to stop.
  if (!options.IsSystemWide()) words.emplace_back("--no-bpf-event");
  unsigned hertz = kPerfHertz;
  const bool has_events = options.Find("event") != nullptr;
  const bool has_rate = options.Find("freq") != nullptr || options.Find("count") != nullptr;
  if (options.every) {
    words.insert(words.end(), {"--timestamp", "--period"});
    if (options.IsSystemWide() && settings.has_cgroups) words.emplace_back("--all-cgroups");
    if (!settings.takes_pings) words.emplace_back("--no-buffering");
    if (!has_rate) words.push_back(fmt::format("--freq={}", hertz = kWindowHertz));
    if (CopiesWholeStacks(options)) words[0] += fmt::format(",{}", perf::kLargestStackCopy);
  }
  if (!has_events) {
    const bool skips_idle_cpus = options.every && options.IsSystemWide();
    const std::string_view event = WantsBranches(options) ? "cycles" : "cpu-clock";
    words.push_back(skips_idle_cpus ? fmt::format("--event={0}/name={0}/I", event)
                                    : fmt::format("--event={}", event));
    // A frequency applies to every event, so it would thin out the user's tracepoints.
    if (!has_rate && !options.every) {
      hertz = kOwnHertz;
      words.push_back(fmt::format("--freq={}", hertz));
      if (!options.raw && !options.wall) words[0] += fmt::format(",{}", kOwnCopyBytes);
    }
  } else if (options.wall && !NamesEvent(options, "cpu-clock") &&
             !NamesEvent(options, "task-clock")) {
    words.push_back(WantsBranches(options) ? SoftwareEvent(options, "cpu-clock", "name=cpu-clock")
                                           : "--event=cpu-clock");
  }
  for (const PerfOption& option : options.perf) {
    // These two only change how a file is written. With the first, perf never gets done with a
    // pipe, and with the second, a pipe's samples come before what explains them.
    const bool is_for_files = option.name == "aio" || option.name == "tail-synthesize";
    if (option.name == "cgroup" || (is_for_files && settings.output == "-")) continue;
    words.insert(words.end(), option.words.begin(), option.words.end());
    unsigned given = 0;
    if (option.name == "freq" && absl::SimpleAtoi(option.value, &given) && given > 0) hertz = given;
  }
  if (WantsOnlyKernelChains(options)) words[0] = "--call-graph=fp";
  AddOwnEvents(options, hertz, words);
  // perf confines only the events that come before a cgroup. Any other would copy the stacks of the
  // whole machine.
  if (const std::optional<std::string> cgroup = TRY(options.Cgroup())) {
    words.push_back("--cgroup=" + *cgroup);
  }
  if (!options.HasTarget()) words.push_back(fmt::format("--pid={}", settings.command_pid.value()));
  words.push_back("--output=" + settings.output);
  return words;
}

}  // namespace unwindfs::record
