// On a CPU with several kinds of core, perf records one event once for each kind, and names each
// after its PMU: "cpu_atom/cycles/P" and "cpu_core/cycles/P" are together "cycles:P".
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "convert/perfdata/metadata.h"

namespace unwindfs::profile {

struct HybridEvent {
  std::string name;             // Printable.
  std::vector<size_t> members;  // Two or more indexes into Metadata::events.
};

// The sets of events that differ only in their core PMU, in the order of their first members.
std::vector<HybridEvent> FindHybridEvents(const perf::Metadata& metadata);

// A name as it would be on a CPU with one kind of core. Any other name is left as it is.
std::string WithoutCorePmu(const std::string& event_name);

}  // namespace unwindfs::profile
