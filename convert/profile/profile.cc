#include "convert/profile/profile.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "convert/base/text.h"
#include "convert/profile/code_changes.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/selection.h"
#include "convert/profile/stack_summer.h"
#include "convert/profile/time_metrics.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

class ThreadNumbers {
 public:
  ThreadNumbers(Profile& profile, std::string host) : profile_(profile), host_(std::move(host)) {}

  uint32_t Of(const LocatedSample& located) {
    Known& known = threads_[{located.sample.pid, located.sample.tid}];
    // What has no cgroup of its own, such as a wait, is where the thread was last seen.
    if (!located.cgroup.empty() && located.cgroup != known.cgroup) known.cgroup = located.cgroup;
    // Only among its latest names, since a worker may take a new one for every request.
    for (size_t back = 1; back <= std::min<size_t>(known.numbers.size(), 16); ++back) {
      const uint32_t number = known.numbers[known.numbers.size() - back];
      Thread& thread = profile_.threads[number];
      if (thread.cgroup.empty())
        thread.cgroup = known.cgroup;  // It waited before its first sample.
      if (thread.comm == located.comm && thread.cgroup == known.cgroup) return number;
    }
    profile_.threads.push_back(
        {located.sample.pid, located.sample.tid, std::string(located.comm), host_, known.cgroup});
    return known.numbers.emplace_back(profile_.threads.size() - 1);
  }

 private:
  struct Known {
    std::string cgroup;
    std::vector<uint32_t> numbers;
  };

  Profile& profile_;
  const std::string host_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Known> threads_;
};

// A span counts for as much of it as is in the range.
std::optional<uint64_t> WeightIn(TimeRange range, const LocatedSample& located) {
  const perf::Sample& sample = located.sample;
  if (!located.is_span || sample.period == 0) {
    return range.Contains(sample.time_ns) ? std::optional(sample.period) : std::nullopt;
  }
  const uint64_t end_ns = sample.time_ns + std::min(sample.period, UINT64_MAX - sample.time_ns);
  const uint64_t from_ns = std::max(range.from_ns, sample.time_ns);
  const uint64_t to_ns = std::min(range.to_ns, end_ns);
  return from_ns < to_ns ? std::optional(to_ns - from_ns) : std::nullopt;
}

void ListEvents(Profile& profile) {
  for (const perf::Event& event : profile.metadata.events) {
    const EventKind kind = KindOf(event);
    const bool is_time = CountsTime(event.attr) || kind == EventKind::kOffCpuTime;
    profile.events.push_back({{},
                              EventName(event),
                              is_time ? Unit::kNanoseconds : Unit::kCount,
                              kind,
                              SampleIntervalNs(event.attr)});
  }
  const auto add_metric = [&profile](std::string_view name) {
    profile.events.push_back({{}, std::string(name), Unit::kNanoseconds, EventKind::kMetric});
  };
  if (profile.metrics.has_off_cpu) add_metric(kOffCpuMetric);
  if (profile.metrics.has_wall) add_metric(kWallMetric);
}

void ListHybridEvents(Profile& profile) {
  for (const HybridEvent& hybrid : FindHybridEvents(profile.metadata)) {
    EventTotals joined = profile.events[hybrid.members[0]];
    joined.name = hybrid.name;
    for (const size_t member : hybrid.members) {
      profile.hybrid_of[member] = profile.events.size();
      // Some versions of perf leave the PMU out of the name.
      std::string& name = profile.events[member].name;
      if (name == hybrid.name)
        name = fmt::format("pmu{}/{}/", profile.metadata.events[member].attr.config >> 32, name);
    }
    profile.events.push_back(std::move(joined));
  }
}

std::optional<int64_t> StartWallTime(const Profile& profile) {
  const Report& report = profile.report;
  const bool has_clock = profile.metadata.clock && profile.first_time_ns != 0;
  if (report.policy == sanitize::Policy::kAnonymous || (!has_clock && report.modified_ns == 0)) {
    return std::nullopt;
  }
  const SampleTimes times(profile.metadata, static_cast<int64_t>(report.modified_ns));
  const int64_t start_ns =
      profile.first_time_ns != 0 ? times.TimeOfDay(profile.first_time_ns) : times.last_ns();
  return start_ns > 0 ? std::optional(start_ns) : std::nullopt;
}

uint8_t FactsOf(const Location& location) {
  if (location.names == nullptr) return 0;
  return location.names->source.file.empty() ? 1 : 2;
}

// "cycles" also picks "cycles:ppp" and "cycles/freq=99/", but "sched" is no tracepoint's name.
bool IsStemOf(std::string_view name, const std::string& full, const Profile& profile,
              size_t event) {
  if (name.ends_with('/')) name.remove_suffix(1);
  if (full == name) return true;
  if (!full.starts_with(name)) return false;
  const bool is_tracepoint = event < profile.metadata.events.size() &&
                             profile.metadata.events[event].attr.type == perf::kTypeTracepoint;
  return full[name.size()] == '/' ||
         (full[name.size()] == ':' && (!is_tracepoint || name.find(':') != std::string_view::npos));
}

}  // namespace

std::string HostOf(const Profile& profile) {
  if (profile.report.policy == sanitize::Policy::kAnonymous) return "";
  return EscapedText(profile.metadata.Text(perf::Feature::kHostname));
}

Result<> WalkEvents(int view_fd, Profile& profile, const SampleVisitor& visit) {
  const auto visit_recorded = [&](const LocatedSample& located) -> Result<> {
    TRY(visit(located));
    const auto hybrid = profile.hybrid_of.find(located.event);
    if (hybrid == profile.hybrid_of.end()) return {};
    LocatedSample again = located;
    again.event = hybrid->second;
    return visit(again);
  };
  if (!profile.metrics.has_off_cpu) {
    profile.kernel = TRY(WalkSamples(view_fd, profile.metadata, profile.table, visit_recorded));
    return {};
  }
  TimeMetrics metrics(profile.metadata, profile.metrics, profile.table, visit);
  const auto on_sample = [&](const LocatedSample& located) {
    const Result<> visited = visit_recorded(located);
    return visited ? metrics.AddSample(located) : visited;
  };
  profile.kernel = TRY(WalkSamples(view_fd, profile.metadata, profile.table, on_sample,
                                   std::bind_front(&TimeMetrics::AddRecord, &metrics)));
  return metrics.Finish();
}

namespace {

Result<> ReadSamplesOnce(Profile& profile, ProfileDetail detail, TimeRange range,
                         CodeChanges changes) {
  profile = {std::move(profile.view),     profile.view_bytes,
             std::move(profile.metadata), profile.id,
             std::move(profile.report),   std::move(profile.names),
             profile.has_names,           std::move(profile.damage)};
  const Report& report = profile.report;
  const int view_fd = profile.view.get();
  const bool has_stacks = detail != ProfileDetail::kLocations;
  profile.table.changes = std::move(changes);
  if (has_stacks) profile.metrics = TRY(FindMetricSources(view_fd, profile.metadata));
  ListEvents(profile);
  if (has_stacks) {
    ListHybridEvents(profile);
    // Room costs nothing until it is touched, and each copy to a larger vector touches as much
    // again. A stranger's report can say anything.
    profile.frames.reserve(std::min<uint64_t>(report.view_bytes / 8, 1 << 23));
    profile.stacks.reserve(std::min<uint64_t>(report.samples, 1 << 18));
  }
  StackSummer summer(profile);
  const std::string host = HostOf(profile);
  if (!host.empty()) profile.hosts.insert(host);
  ThreadNumbers threads(profile, host);
  const auto add = [&](const LocatedSample& located) -> Result<> {
    profile.events[located.event].samples += 1;
    profile.events[located.event].weight += located.sample.period;
    const std::optional<uint64_t> weight = WeightIn(range, located);
    if (!weight) return {};
    if (const uint64_t time_ns = located.sample.time_ns;
        time_ns != 0 && profile.events[located.event].kind != EventKind::kMetric) {
      if (profile.first_time_ns == 0) profile.first_time_ns = time_ns;
      profile.last_time_ns = std::max(profile.last_time_ns, time_ns);
    } else if (located.is_span) {
      // A wait may outlast the last sample, or have begun before the range.
      const uint64_t from_ns = std::max(time_ns, range.from_ns);
      if (profile.first_time_ns == 0 || from_ns < profile.first_time_ns)
        profile.first_time_ns = from_ns;
      profile.last_time_ns = std::max(profile.last_time_ns, from_ns + *weight);
    }
    if (has_stacks) {
      StackTotals stack{.event = static_cast<uint32_t>(located.event),
                        .thread = threads.Of(located),
                        .inferred = located.inferred,
                        .is_cut = report.cut_samples.Has(located.sample.ordinal)};
      stack.samples = 1;
      stack.weight = *weight;
      const uint32_t index = summer.Add(stack, located.frames);
      if (detail == ProfileDetail::kSamples) {
        profile.samples.push_back({index, located.sample.ordinal,
                                   std::max(located.sample.time_ns, range.from_ns), *weight});
      }
    }
    return {};
  };
  TRY(WalkEvents(view_fd, profile, add));
  profile.start_wall_ns = StartWallTime(profile);
  return {};
}

}  // namespace

Result<> ReadSamples(Profile& profile, ProfileDetail detail, TimeRange range) {
  TRY(ReadSamplesOnce(profile, detail, range, {}));
  if (CodeChanges changes = ChangesIn(profile.table, profile.names); !changes.empty()) {
    TRY(ReadSamplesOnce(profile, detail, range, std::move(changes)));
    KeepJitNamesThatWereHit(profile.table, profile.names);
  }
  AttachNames(profile.names, profile.table);
  return {};
}

Worth WorthOf(const Profile& profile, const StackTotals& stack) {
  Worth worth{.frames = stack.depth - stack.inferred};
  for (const LocationId frame : profile.FramesOf(stack)) {
    worth.facts += FactsOf(profile.table.locations[frame]);
  }
  return worth;
}

Worth WorthOf(const Profile& profile) {
  std::vector<uint8_t> facts_of;
  facts_of.reserve(profile.table.locations.size());
  for (const Location& location : profile.table.locations) facts_of.push_back(FactsOf(location));
  Worth worth;
  for (const StackTotals& stack : profile.stacks) {
    uint64_t facts = 0;
    for (const LocationId frame : profile.FramesOf(stack)) facts += facts_of[frame];
    worth.frames += (stack.depth - stack.inferred) * stack.samples;
    worth.facts += facts * stack.samples;
  }
  // The real pids, the host and the cgroups.
  if (profile.report.policy == sanitize::Policy::kStandard) ++worth.facts;
  return worth;
}

bool HasCgroups(const Profile& profile) {
  return profile.report.policy != sanitize::Policy::kAnonymous &&
         std::ranges::any_of(profile.metadata.events, [](const perf::Event& event) {
           return event.attr.Samples(perf::kSampleCgroup);
         });
}

Result<size_t> ChooseEvent(const Profile& profile, std::string_view name) {
  const std::vector<EventTotals>& events = profile.events;
  if (name.empty()) {
    for (size_t event = 0; event < events.size(); ++event) {
      if (events[event].samples == 0) continue;
      return profile.hybrid_of.contains(event) ? profile.hybrid_of.at(event) : event;
    }
    if (!events.empty()) return 0;
  }
  std::string known;
  std::optional<size_t> by_stem;
  std::optional<size_t> without_pmu;  // For a recording of only one kind of core.
  for (size_t event = 0; event < events.size(); ++event) {
    if (events[event].name == name) return event;
    if (!by_stem && IsStemOf(name, events[event].name, profile, event)) by_stem = event;
    if (!without_pmu && IsStemOf(name, WithoutCorePmu(events[event].name), profile, event)) {
      without_pmu = event;
    }
    known += (event > 0 ? ", " : "") + events[event].name;
  }
  if (by_stem) return *by_stem;
  if (without_pmu) return *without_pmu;
  if (name == kOffCpuMetric || name == kWallMetric) {
    return Fail(
        "there is no '{}', since the recording {}; use `unwindfs record --wall`, or `perf record "
        "-e cpu-clock -e context-switches/period=1/ --switch-events --call-graph dwarf`",
        name, profile.metrics.lack);
  }
  return Fail("there is no event '{}'; the recording has: {}", EscapedText(name), known);
}

std::optional<size_t> CpuEvent(const Profile& profile) {
  std::optional<size_t> best;
  for (size_t event = 0; event < profile.events.size(); ++event) {
    if (!profile.events[event].tells_cpu_time() || profile.hybrid_of.contains(event)) continue;
    if (!best || profile.events[event].samples > profile.events[*best].samples) best = event;
  }
  return best;
}

}  // namespace unwindfs::profile
