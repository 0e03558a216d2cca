#include "convert/query/contents.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "convert/query/input_reader.h"

namespace unwindfs::query {
namespace {

constexpr size_t kDescribedProfiles = 4;
constexpr size_t kDescribedNames = 12;

using SampleCounts = std::map<std::string, uint64_t>;

std::vector<std::string> Busiest(const SampleCounts& counts) {
  std::multimap<uint64_t, std::string, std::greater<>> busiest;
  for (const auto& [name, count] : counts) busiest.emplace(count, name);
  std::vector<std::string> names;
  for (const auto& entry : busiest) {
    if (names.size() == kDescribedNames) {
      names.push_back(fmt::format("and {} more", busiest.size() - kDescribedNames));
      break;
    }
    names.push_back(entry.second);
  }
  return names;
}

void Widen(const profile::SampleTimes& times, Contents& contents) {
  contents.first_ns =
      std::min(times.first_ns().value_or(times.last_ns()), contents.first_ns.value_or(INT64_MAX));
  contents.last_ns = std::max(times.last_ns(), contents.last_ns.value_or(INT64_MIN));
}

}  // namespace

Contents DescribeContents(const Query& query, const QueryFiles& files, bool of_base) {
  const profile::Selection& selection = query.SelectionOf(of_base);
  const auto& bound = selection.from ? selection.from : selection.to;
  const int64_t wanted_ns = bound && !bound->is_relative ? bound->ns : INT64_MAX;
  const profile::Selection never{.from = profile::TimeBound{INT64_MAX}};
  Contents contents;
  std::multimap<uint64_t, uint32_t> by_distance;
  for (uint32_t input = 0; input < query.inputs.size(); ++input) {
    if (query.inputs[input].is_base != of_base) continue;
    const Result<OpenedInput> opened = OpenInput(query, never, files, input);
    if (!opened) continue;
    Widen(opened->times, contents);
    const auto [low, high] = std::minmax({wanted_ns, opened->times.last_ns()});
    by_distance.emplace(static_cast<uint64_t>(high) - low, input);
  }

  SampleCounts tasks;
  SampleCounts hosts;
  SampleCounts cgroups;
  std::set<std::string> events;
  size_t left = kDescribedProfiles;
  for (auto at = by_distance.begin(); at != by_distance.end() && left > 0; ++at, --left) {
    Result<OpenedInput> opened = OpenInput(query, {}, files, at->second);
    if (!opened || !opened->profile) continue;
    std::optional<profile::Profile>& read = opened->profile;
    if (!profile::ReadSamples(*read, profile::ProfileDetail::kStacks)) continue;
    Widen(opened->times, contents);
    if (read->last_time_ns != 0) {
      contents.last_ns = std::max(*contents.last_ns, opened->times.TimeOfDay(read->last_time_ns));
    }
    for (const profile::StackTotals& stack : read->stacks) {
      const profile::Thread& thread = read->threads[stack.thread];
      tasks[fmt::format("{} (pid {})", thread.comm, static_cast<int32_t>(thread.pid))] +=
          stack.samples;
      if (!thread.host.empty()) hosts[thread.host] += stack.samples;
      if (!thread.cgroup.empty()) cgroups[thread.cgroup] += stack.samples;
      events.insert(read->events[stack.event].name);
    }
  }
  contents.tasks = Busiest(tasks);
  contents.hosts = Busiest(hosts);
  contents.cgroups = Busiest(cgroups);
  contents.events.assign(events.begin(), events.end());
  return contents;
}

}  // namespace unwindfs::query
