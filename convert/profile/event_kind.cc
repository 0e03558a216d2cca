#include "convert/profile/event_kind.h"

#include <linux/perf_event.h>

#include <string>

#include "convert/perfdata/off_cpu.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

bool CountsCycles(const perf::Event& event) {
  // On a hybrid CPU the upper half of the config is the kind of core.
  if (event.attr.type == perf::kTypeHardware) {
    return (event.attr.config & UINT32_MAX) == PERF_COUNT_HW_CPU_CYCLES;
  }
  return event.name.find("/cycles/") != std::string::npos ||
         event.name.find("/cpu-cycles/") != std::string::npos;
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
