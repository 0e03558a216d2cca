// What an event measures, as far as exports and metrics tell events apart.
#pragma once

#include <cstdint>

#include "convert/perfdata/metadata.h"

namespace unwindfs::profile {

// Bits of Attr::flags.
inline constexpr uint64_t kAttrExcludeUser = 1 << 4;
inline constexpr uint64_t kAttrExcludeKernel = 1 << 5;
inline constexpr uint64_t kAttrContextSwitch = 1 << 26;

enum class EventKind : uint8_t {
  kOther,
  kDummy,       // perf adds it to carry the records of processes and mappings.
  kCpu,         // A clock, or cycles.
  kSwitches,    // A sample as a thread leaves its CPU.
  kOffCpuTime,  // Of `perf record --off-cpu`.
  kMetric,      // Not recorded, but worked out from the others.
};

EventKind KindOf(const perf::Event& event);

// The time between samples of an event that was given a frequency. Otherwise 0.
uint64_t SampleIntervalNs(const perf::Attr& attr);

}  // namespace unwindfs::profile
