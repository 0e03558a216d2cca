// What an event measures, as far as exports and metrics tell events apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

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

// On a CPU with several kinds of core, perf records one event once for each kind, and names each
// after its PMU: "cpu_atom/cycles/P" and "cpu_core/cycles/P" are together "cycles:P".
struct HybridEvent {
  std::string name;             // Printable.
  std::vector<size_t> members;  // Two or more indexes into Metadata::events.
};

// The sets of events that differ only in their core PMU, in the order of their first members.
std::vector<HybridEvent> FindHybridEvents(const perf::Metadata& metadata);

// A name as it would be on a CPU with one kind of core. Any other name is left as it is.
std::string WithoutCorePmu(const std::string& event_name);

}  // namespace unwindfs::profile
