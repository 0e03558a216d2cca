#include "convert/profile/event_kind.h"

#include <absl/strings/str_split.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <vector>

#include "convert/perfdata/off_cpu.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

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

}  // namespace unwindfs::profile
