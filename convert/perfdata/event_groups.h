// What an event's group means for the layout of its samples: every branch stack in a group is
// followed by counters if any member asks for them (the kernel's intel_pmu_hw_config).
#pragma once

#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

// Sets Attr::group_counts_branches. An unfinished recording has no GROUP_DESC, and gains one if its
// samples cannot be read without.
void ApplyEventGroups(bool is_finished, Metadata& metadata);

}  // namespace unwindfs::perf
