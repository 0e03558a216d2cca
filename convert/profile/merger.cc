#include "convert/profile/merger.h"

#include <algorithm>

namespace unwindfs::profile {
namespace {

constexpr uint32_t kNotMerged = UINT32_MAX;

}  // namespace

void ProfileMerger::SetEvents(const std::vector<EventTotals>& events) {
  merged_.events.resize(events.size());
  for (size_t index = 0; index < events.size(); ++index) {
    const Totals totals = merged_.events[index];
    merged_.events[index] = events[index];
    static_cast<Totals&>(merged_.events[index]) = totals;
  }
}

void ProfileMerger::Add(const Profile& profile, const std::vector<std::optional<size_t>>& event_of,
                        bool is_base) {
  if (!is_base) AddTimesAndHosts(profile);
  std::vector<uint32_t> modules(profile.table.modules.size(), kNotMerged);
  std::vector<LocationId> locations(profile.table.locations.size(), kNotMerged);
  std::vector<uint32_t> threads(profile.threads.size(), kNotMerged);
  std::vector<LocationId> frames;
  for (StackTotals stack : profile.stacks) {
    const std::optional<size_t> event = event_of[stack.event];
    if (!event) continue;
    frames.clear();
    for (const LocationId frame : profile.FramesOf(stack)) {
      if (locations[frame] == kNotMerged) {
        const Location& location = profile.table.locations[frame];
        uint32_t& module = modules[location.module];
        if (module == kNotMerged) module = ModuleOf(profile.table.modules[location.module]);
        locations[frame] = LocationOf(module, location);
      }
      frames.push_back(locations[frame]);
    }
    if (threads[stack.thread] == kNotMerged) {
      Thread thread = profile.threads[stack.thread];
      thread.is_base = is_base;
      const auto [entry, is_new] = threads_.try_emplace(
          {thread.pid, thread.tid, thread.comm, thread.host, thread.cgroup, is_base},
          merged_.threads.size());
      if (is_new) merged_.threads.push_back(std::move(thread));
      threads[stack.thread] = entry->second;
    }
    stack.thread = threads[stack.thread];
    stack.event = *event;
    summer_.Add(stack, frames);
    if (is_base) continue;
    merged_.events[*event].samples += stack.samples;
    merged_.events[*event].weight += stack.weight;
  }
}

// The merged profile's own clock is the time of day. Without one, durations are summed.
void ProfileMerger::AddTimesAndHosts(const Profile& profile) {
  const bool is_first = added_++ == 0;
  if (is_first || profile.report.policy == sanitize::Policy::kStandard) {
    merged_.report.policy = profile.report.policy;
  }
  merged_.hosts.insert(profile.hosts.begin(), profile.hosts.end());
  if (!profile.start_wall_ns || (!is_first && !merged_.start_wall_ns)) {
    merged_.start_wall_ns.reset();
    merged_.last_time_ns += profile.duration_ns();
    return;
  }
  merged_.start_wall_ns =
      std::min(*profile.start_wall_ns, merged_.start_wall_ns.value_or(INT64_MAX));
  merged_.first_time_ns = *merged_.start_wall_ns;
  merged_.last_time_ns =
      std::max(merged_.last_time_ns, *profile.start_wall_ns + profile.duration_ns());
}

uint32_t ProfileMerger::ModuleOf(const Module& module) {
  std::vector<Module>& modules = merged_.table.modules;
  const bool is_jit = module.kind == process::FileKind::kAnonymous;
  const auto [entry, is_new] = modules_.try_emplace(
      fmt::format("{} {} {} {} {} {}", static_cast<int>(module.kind), module.in_kernel,
                  static_cast<int>(module.task_state), is_jit ? module.mapper_pid : 0,
                  module.identity.build_id.Hex(), module.identity.path),
      modules.size());
  if (is_new) modules.push_back(module);
  return entry->second;
}

LocationId ProfileMerger::LocationOf(uint32_t module, const Location& location) {
  std::vector<Location>& all = merged_.table.locations;
  std::vector<LocationId>& here = locations_[{module, location.offset}];
  for (const LocationId id : here) {
    const Location& known = all[id];
    const bool has_same_names = known.names == nullptr || location.names == nullptr
                                    ? known.names == location.names
                                    : *known.names == *location.names;
    if (has_same_names && known.offset_in_symbol == location.offset_in_symbol) return id;
  }
  const auto id = static_cast<LocationId>(all.size());
  Location& copy = all.emplace_back(location);
  copy.module = module;
  merged_.table.modules[module].Cover(location.offset);
  if (location.names != nullptr) {
    // One store holds all the names, by location, so that each text is kept once.
    ModuleNames& store = merged_.names[""];
    store.Add(id, *location.names);
    copy.names = store.Find(id);
  }
  return here.emplace_back(id);
}

}  // namespace unwindfs::profile
