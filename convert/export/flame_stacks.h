// The stacks that a flame graph shows: those of one event, and after them those of its base.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/export/export.h"
#include "convert/profile/named_stacks.h"

namespace unwindfs::exports {

struct FlameStacks {
  profile::NamedStacks named;  // Its frames and stacks are sorted only within each profile.
  size_t first_base_stack = 0;
  // By frame. Frames of one group share a box, and boxes are in the order of their groups.
  std::vector<uint32_t> groups;
};

FlameStacks GatherFlameStacks(const ExportInput& input);

// A frame at one place in the picture.
struct FlameBox {
  uint32_t frame = 0;  // Not for the root, whose depth is 0.
  uint32_t depth = 0;
  uint64_t start = 0;  // The weight of all that is to its left.
  profile::Totals total;
  uint64_t inferred = 0;  // The part of the weight in which this frame is inferred.
  uint64_t base = 0;      // Its weight in the base.
};

// The root, and the boxes of at least `least_share` of its weight. Callers come first.
std::vector<FlameBox> LayOutFlames(const FlameStacks& stacks, double least_share);

}  // namespace unwindfs::exports
