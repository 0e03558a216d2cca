#include "fs/cli/options.h"

#include <fmt/format.h>

#include <array>

#include "convert/export/formats.h"
#include "fs/cli/option_values.h"
#include "fs/cli/selection_values.h"

namespace unwindfs::cli {
namespace {

constexpr size_t kAnyNumber = SIZE_MAX;

// In the order of Command.
constexpr auto kCommandTable = std::to_array<CommandInfo>({
    {Command::kMount, "", "SOURCE MOUNTPOINT [-f] [-o OPTION,...]",
     "Mount stack-free views of the recordings in SOURCE.", 2, 2},
    {Command::kConvert, "convert", "INPUT... -o OUTPUT [--format F] [--base INPUT]...",
     "Write a profile, a flame graph or another export; - is a pipe.", 1, kAnyNumber},
    {Command::kTop, "top", "INPUT... [--by WHAT | --callers NAME] [--base INPUT]...",
     "List what is hot in profiles or directories, or what changed.", 1, kAnyNumber},
    {Command::kExplain, "explain", "INPUT [--json]",
     "Say why callchains stop short, and what to do about it.", 1, 1},
    {Command::kPerf, "perf", "[OPTION]... SUBCOMMAND -i INPUT [PERF_OPTION]...",
     "Run perf report, script or annotate with the profile's names.", 1, 1},
    {Command::kShare, "share", "INPUT... [-o FILE] [--policy P]",
     "Make one anonymous file, to send or attach to a bug report.", 1, kAnyNumber},
    {Command::kAudit, "audit", "FILE [--policy P] [--json]",
     "Say what a perf.data, a bundle or a pack still reveals.", 1, 1},
    {Command::kRecord, "record", "[-o OUTPUT] [--wall] [--raw] [OPTION]... [-- COMMAND...]",
     "Profile a program or a host, and write no stack to a disk.", 0, kAnyNumber},
    {Command::kStatus, "status", "MOUNTPOINT [--json]",
     "Show a mount's views, jobs, failures and cache use.", 1, 1},
    {Command::kWarm, "warm", "PATH...",
     "Convert recordings into the cache now, or improve them there.", 1, kAnyNumber},
    {Command::kCacheList, "cache list", "[--json]", "List the recordings in the index.", 0, 0},
    {Command::kCacheVerify, "cache verify", "", "Check the cache, and set aside what is damaged.",
     0, 0},
    {Command::kCachePrune, "cache prune", "[--force]",
     "Drop deleted recordings, and evict down to cache-size.", 0, 0},
    {Command::kCacheForget, "cache forget", "PATH... [--force]",
     "Drop stored callchains, so that recordings are unwound again.", 1, kAnyNumber},
});

template <typename... Commands>
constexpr uint32_t For(Commands... commands) {
  return ((1U << static_cast<int>(commands)) | ...);
}

constexpr uint32_t kForMount = For(Command::kMount);
constexpr uint32_t kForConvert = For(Command::kConvert);
constexpr uint32_t kForRecord = For(Command::kRecord);
constexpr uint32_t kForQueries = kForConvert | For(Command::kTop);
constexpr uint32_t kForSelections = kForQueries | For(Command::kShare, Command::kPerf);
constexpr uint32_t kForJobs =
    kForMount | kForRecord | kForSelections | For(Command::kExplain, Command::kWarm);
constexpr uint32_t kForViews = kForJobs | For(Command::kAudit);
constexpr uint32_t kForSearch = kForJobs | For(Command::kCacheForget);
constexpr uint32_t kForCache =
    (kForSearch & ~kForRecord) |
    For(Command::kCacheList, Command::kCacheVerify, Command::kCachePrune);
constexpr uint32_t kForAll = ~0U;

// Each list is in the order of its enum.
constexpr std::string_view kPolicyChoices = "standard|anonymous";
constexpr std::string_view kCallchainChoices = "all|user|kernel";
constexpr std::string_view kStitchChoices = "auto|on|off";
constexpr std::string_view kNamesChoices = "on|off|add";
constexpr std::string_view kSizeChoices = "auto|exact|estimate";
constexpr std::string_view kGroupingChoices =
    "function|line|library|comm|pid|host|cgroup|recording|time";
constexpr std::string_view kLevelChoices = "debug|info|warning|error";

Result<std::string_view> ParseFormat(std::string_view text) {
  const std::vector<std::string_view> names = FormatOptions();
  return names[TRY(ParseChoice(text, fmt::format("{}", fmt::join(names, "|"))))];
}

template <typename Field, typename Value>
Result<> Set(Field& field, Result<Value> value) {
  field = static_cast<Field>(TRY(std::move(value)));
  return {};
}

Result<> Set(std::string& field, std::string_view text) {
  field = text;
  return {};
}

Result<> SetCalls(profile::TopQuestion& top, profile::Grouping grouping, std::string_view name) {
  top.grouping = grouping;
  return Set(top.function, name);
}

// What an option does to the invocation `i` with its value `v`.
#define APPLY(...) [](Invocation& i, std::string_view v) { return __VA_ARGS__; }
#define SET(field, ...) APPLY(Set(i.field, __VA_ARGS__))  // NOLINT(bugprone-macro-parentheses)

constexpr auto kOptionTable = std::to_array<OptionInfo>({
    {"output", 'o', "OUTPUT", kForConvert | kForRecord | For(Command::kShare),
     "the file to write, or the directory for ctf (default for record: perf.data; for share: "
     "profile.tar.zst)",
     SET(output, v)},
    {"format", 0, "F", kForConvert, "one of {formats} (default: by the output's name, or perf)",
     SET(format, ParseFormat(v))},
    {"event", 0, "EVENT", kForSelections,
     "only this event, or the metric off-cpu or wall (default: all, or else the first with "
     "samples)",
     SET(event, v)},
    {"from", 0, "TIME", kForSelections,
     "only samples from 2026-12-25T14:00:05, 14:00, 'yesterday 14:00', -2h or +1.5s on",
     SET(selection.from, ParseTime(v, i.now_ns))},
    {"to", 0, "TIME", kForSelections, "only samples before that time",
     SET(selection.to, ParseTime(v, i.now_ns))},
    {"comm", 0, "REGEX", kForSelections, "only threads whose name matches",
     APPLY(AddPattern(v, i.selection.comm))},
    {"pid", 0, "N,...", kForSelections, "only these processes",
     APPLY(AddTaskIds(v, i.selection.pids))},
    {"tid", 0, "N,...", kForSelections, "only these threads",
     APPLY(AddTaskIds(v, i.selection.tids))},
    {"host", 0, "REGEX", kForSelections, "only hosts whose name matches",
     APPLY(AddPattern(v, i.selection.host))},
    {"cgroup", 0, "REGEX", kForSelections, "only cgroups whose path matches: a unit or a container",
     APPLY(AddPattern(v, i.selection.cgroup))},
    {"focus", 0, "REGEX", kForSelections, "only stacks with a function that matches",
     APPLY(AddPattern(v, i.selection.focus))},
    {"base", 0, "INPUT", kForQueries,
     "show what changed since this input, and those that follow it; may be repeated",
     SET(bases.emplace_back(), v.starts_with('~') ? ParsePath(v) : std::string(v))},
    {"base-from", 0, "TIME", kForQueries,
     "the start of the base's own range (default: --from); without --base, the base is the inputs",
     SET(base_from, ParseTime(v, i.now_ns))},
    {"base-to", 0, "TIME", kForQueries, "the end of that range (default: --to)",
     SET(base_to, ParseTime(v, i.now_ns))},
    {"shares", 0, "", kForQueries, "with --base, compare shares of the total and not amounts",
     SET(as_shares, ParseFlag(v))},
    {"by", 0, kGroupingChoices, For(Command::kTop), "what the rows are (default: function)",
     SET(top.grouping, ParseChoice(v, kGroupingChoices))},
    {"callers", 0, "NAME", For(Command::kTop),
     "a row for each caller of the function that has this name, or that this expression matches",
     APPLY(SetCalls(i.top, profile::Grouping::kCallers, v))},
    {"callees", 0, "NAME", For(Command::kTop), "a row for each function that it calls",
     APPLY(SetCalls(i.top, profile::Grouping::kCallees, v))},
    {"source", 0, "", For(Command::kTop), "with --by line, show the text of each line",
     SET(top.wants_source, ParseFlag(v))},
    {"step", 0, "DURATION", For(Command::kTop),
     "with --by time, the length of a row (default: one that fits the screen)",
     SET(top.step_ns, ParseStepNs(v))},
    {"sort", 0, "self|total", For(Command::kTop),
     "the order of the rows (default: self; for callers and callees: total)",
     SET(order.by_total, ParseChoice(v, "self|total"))},
    {"rows", 'n', "ROWS", For(Command::kTop),
     "show only so many (default: all that fit the screen)",
     SET(order.rows, ParseCount(v, 1, INT32_MAX))},
    {"symbols", 0, "BUNDLE", kForSelections | For(Command::kExplain, Command::kAudit),
     "the bundle of a view from release 1 (default: VIEW.symbols.tar.zst)",
     SET(symbols, ParsePath(v))},
    {"wall", 0, "", kForRecord, "also record where threads wait, for the metrics off-cpu and wall",
     SET(record.wall, ParseFlag(v))},
    {"raw", 0, "", kForRecord, "write the recording itself, with its stacks, for a SOURCE",
     SET(record.raw, ParseFlag(v))},
    {"every", 0, "DURATION", kForRecord,
     "write a window of that length after another, under -o DIR",
     SET(record.every, ParseDuration(v))},
    {"keep", 0, "DURATION", kForRecord, "delete the windows that are older (default: keep all)",
     SET(record.keep, ParseDuration(v))},
    {"keep-size", 0, "SIZE", kForRecord, "delete the oldest windows once all are larger than this",
     SET(record.keep_bytes, ParseSize(v))},
    {"policy", 0, kPolicyChoices, kForViews,
     "what a view may reveal (default: standard; for share: anonymous)",
     SET(config.view.policy, ParseChoice(v, kPolicyChoices))},
    {"keep-payload", 0, "EVENT", kForViews,
     "keep this event's raw payload under the standard policy; may be repeated",
     SET(config.view.keep_payload.emplace_back(), v)},
    {"callchains", 0, kCallchainChoices, kForJobs, "the part of each chain to keep (default: all)",
     SET(config.view.callchains, ParseChoice(v, kCallchainChoices))},
    {"names", 0, kNamesChoices, kForJobs,
     "off: write no names; add: also look here for those that a profile lacks, and OUTPUT may be "
     "INPUT (default: on)",
     SET(config.view.names, ParseChoice(v, kNamesChoices))},
    {"stitch", 0, kStitchChoices, kForJobs,
     "continue cut stacks from other samples (default: auto, if the recording has anchors)",
     SET(config.view.stitch, ParseChoice(v, kStitchChoices))},
    {"cache", 0, "DIR", kForCache,
     "the index and cached views (default: $STATE_DIRECTORY or $XDG_STATE_HOME/unwindfs; the "
     "commands that read an INPUT keep only top's sums there, unless it is given)",
     SET(config.cache_dir, ParsePath(v))},
    {"cache-size", 0, "SIZE", kForCache, "the cap on cached views and sums (default: 10G)",
     SET(config.cache_bytes, ParseSize(v))},
    {"symfs", 0, "DIR", kForSearch, "also look for binaries under this root; may be repeated",
     SET(config.job.symfs.emplace_back(), ParsePath(v))},
    {"buildid-dir", 0, "DIR", kForSearch,
     "also look for binaries in this build-id cache; may be repeated",
     SET(config.job.buildid_dirs.emplace_back(), ParsePath(v))},
    {"debuginfod", 0, "", kForSearch, "also download binaries from $DEBUGINFOD_URLS",
     SET(config.job.debuginfod, ParseFlag(v))},
    {"archive", 0, "DIR", kForMount, "also write each profile there, to keep",
     SET(config.archive_dir, ParsePath(v))},
    {"show-archived", 0, "", kForMount, "go on showing archived profiles whose recordings are gone",
     SET(config.show_archived, ParseFlag(v))},
    {"keep-missing", 0, "DURATION", kForMount,
     "how long to keep the callchains of a recording that has left SOURCE (default: 7d)",
     SET(config.keep_missing, ParseDuration(v))},
    {"eager", 0, "", kForMount, "convert each recording as soon as it is finished",
     SET(config.eager, ParseFlag(v))},
    {"size", 0, kSizeChoices, kForMount, "what stat does on an unconverted view (default: auto)",
     SET(config.size_mode, ParseChoice(v, kSizeChoices))},
    {"allow_other", 0, "", kForMount, "let root, a recording's owner and readers read its view",
     SET(config.allow_other, ParseFlag(v))},
    {"readers", 0, "GROUP", kForMount, "the group that may read every view, with allow_other",
     SET(config.readers, ParseGroup(v))},
    {"foreground", 'f', "", kForMount, "stay in the foreground until unmounted",
     SET(config.foreground, ParseFlag(v))},
    {"jobs", 0, "N", kForJobs, "conversions at once (default: half the CPUs, from 2 to 8)",
     SET(config.jobs, ParseCount(v, 1, 256))},
    {"threads", 0, "N", kForJobs, "threads in each conversion (default: the CPUs, up to 8)",
     SET(config.job.threads, ParseCount(v, 1, 256))},
    {"job-memory", 0, "SIZE", kForJobs, "the limit on a conversion's heap (default: 8G; 0: none)",
     SET(config.job.memory_bytes, ParseSize(v))},
    {"job-timeout", 0, "SECONDS", kForJobs, "the limit on its time (default: 3600; 0: none)",
     SET(config.job.timeout_seconds, ParseCount(v, 0, INT32_MAX))},
    {"json", 0, "",
     For(Command::kTop, Command::kExplain, Command::kAudit, Command::kStatus, Command::kCacheList),
     "print JSON", SET(json, ParseFlag(v))},
    {"force", 0, "", For(Command::kCachePrune, Command::kCacheForget),
     "drop callchains even if their recording is unreachable, or their binaries are gone",
     SET(force, ParseFlag(v))},
    {"quiet", 'q', "", kForJobs & ~kForMount, "show no progress and no summary",
     SET(quiet, ParseFlag(v))},
    {"log-level", 0, kLevelChoices, kForAll, "the least severe messages to log (default: info)",
     SET(log_level, ParseChoice(v, kLevelChoices))},
    {"help", 'h', "", kForAll, "print this help", SET(help, ParseFlag(v))},
    {"version", 'V', "", kForAll, "print the version", SET(version, ParseFlag(v))},
});
#undef SET
#undef APPLY

}  // namespace

std::span<const CommandInfo> AllCommands() { return kCommandTable; }
const CommandInfo& InfoOf(Command command) { return kCommandTable[static_cast<size_t>(command)]; }
std::span<const OptionInfo> AllOptions() { return kOptionTable; }

std::vector<std::string_view> FormatOptions() {
  std::vector<std::string_view> names;
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.is_option) names.push_back(format.name);
  }
  return names;
}

std::string OptionInfo::Help() const {
  return fmt::format(fmt::runtime(help),
                     fmt::arg("formats", fmt::format("{}", fmt::join(FormatOptions(), ", "))));
}

}  // namespace unwindfs::cli
