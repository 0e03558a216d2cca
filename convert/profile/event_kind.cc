#include "convert/profile/event_kind.h"

#include <absl/strings/str_split.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/perfdata/off_cpu.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

// As the kernel names them: cpu_core, cpu_atom, cpu_lowpower, armv8_cortex_a55, apple_icestorm_pmu.
bool IsCorePmu(std::string_view name) {
  return name.starts_with("cpu_") || name.starts_with("armv") ||
         (name.starts_with("apple_") && name.ends_with("_pmu"));
}

// A generic hardware event has its PMU's type in the high half of its config, if it has a choice.
uint32_t ExtendedType(const perf::Attr& attr) {
  const bool is_generic = attr.type == perf::kTypeHardware || attr.type == perf::kTypeHwCache;
  return is_generic ? attr.config >> 32 : 0;
}

bool CountsCycles(const perf::Event& event) {
  // On a hybrid CPU the upper half of the config is the kind of core.
  if (event.attr.type == perf::kTypeHardware) {
    return (event.attr.config & UINT32_MAX) == PERF_COUNT_HW_CPU_CYCLES;
  }
  // "cpu/cycles/P", "armv8_pmuv3/cpu_cycles,period=9/", or without its PMU "cpu_cycles:u".
  const std::vector<absl::string_view> words = absl::StrSplit(event.name, absl::ByAnyChar("/,:"));
  return event.attr.type != perf::kTypeTracepoint &&
         std::ranges::any_of(words, [](absl::string_view word) {
           return word == "cycles" || word == "cpu-cycles" || word == "cpu_cycles";
         });
}

}  // namespace

EventKind KindOf(const perf::Event& event) {
  const perf::Attr& attr = event.attr;
  if (perf::IsOffCpuEvent(event)) return EventKind::kOffCpuTime;
  if (event.name.starts_with("dummy")) return EventKind::kDummy;
  if (CountsTime(attr) || CountsCycles(event)) return EventKind::kCpu;
  const bool is_switch =
      (attr.type == perf::kTypeSoftware && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES) ||
      (attr.type == perf::kTypeTracepoint && event.name.starts_with("sched:sched_switch"));
  return is_switch ? EventKind::kSwitches : EventKind::kOther;
}

uint64_t SampleIntervalNs(const perf::Attr& attr) {
  return attr.Has(perf::kAttrFreq) && attr.sample_period != 0 ? 1'000'000'000 / attr.sample_period
                                                              : 0;
}

std::string WithoutCorePmu(const std::string& event_name) {
  const size_t open = event_name.find('/');
  const size_t close = event_name.rfind('/');
  if (open == close || !IsCorePmu(std::string_view{event_name}.substr(0, open))) return event_name;
  std::string name = event_name.substr(open + 1, close - open - 1);
  std::string modifiers = event_name.substr(close + 1);
  if (const size_t comma = name.find(','); comma != std::string::npos) {
    name[comma] = '/';
    return name + '/' + modifiers;
  }
  if (!modifiers.empty() && !modifiers.starts_with(':')) modifiers.insert(0, 1, ':');
  return name + modifiers;
}

std::vector<HybridEvent> FindHybridEvents(const perf::Metadata& metadata) {
  constexpr uint64_t kExcludedModes = 0x70;  // The flags exclude_user, exclude_kernel, exclude_hv.
  using Kind = std::pair<std::string, uint64_t>;
  std::vector<HybridEvent> found;
  // An event may be recorded twice, so a PMU's second one of a kind goes with the others' second.
  std::map<std::pair<Kind, size_t>, size_t> index_of;
  std::map<std::tuple<Kind, uint32_t, uint32_t>, size_t> seen_on_pmu;
  for (size_t index = 0; index < metadata.events.size(); ++index) {
    const perf::Event& event = metadata.events[index];
    const uint32_t extended_type = ExtendedType(event.attr);
    perf::Event plain{.attr = event.attr, .name = WithoutCorePmu(event.name)};
    if (plain.name == event.name && extended_type == 0) continue;
    if (extended_type != 0) plain.attr.config &= UINT32_MAX;
    const Kind kind(EventName(plain), event.attr.flags & kExcludedModes);
    const size_t turn = seen_on_pmu[{kind, event.attr.type, extended_type}]++;
    const auto [entry, is_new] = index_of.try_emplace({kind, turn}, found.size());
    if (is_new) found.push_back({.name = kind.first});
    found[entry->second].members.push_back(index);
  }
  std::erase_if(found, [](const HybridEvent& event) { return event.members.size() < 2; });
  return found;
}

}  // namespace unwindfs::profile
