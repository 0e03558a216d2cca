// Lays out the waits and the running time that a selection has left of each thread. The switch
// records of a selected view are made from this, so that its metrics are those of the selection.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct TimeSpan {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  TaskState state = TaskState::kRunning;
  // The sample that has a wait's stack, if it must be moved to the wait's start: it lies outside
  // the range, or what the thread did between the two is not selected.
  std::optional<uint32_t> moved_sample;
};

// For a profile that has the samples of a selection. Those of one thread do not overlap.
std::vector<TimeSpan> SelectedSpans(const Profile& profile);

}  // namespace unwindfs::profile
