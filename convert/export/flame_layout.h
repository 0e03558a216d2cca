// The boxes of a flame graph as it first shows, for viewers that run no script. web/flame_tree.js
// and web/flame.js follow the same rules, and explain them.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/export/arranged_tree.h"
#include "convert/profile/top_table.h"

namespace unwindfs::exports {

// In pixels.
inline constexpr int kFlameRow = 17;
inline constexpr double kFlameLeastWidth = 0.5;
inline constexpr double kFlameSolidWidth = 3;
inline constexpr uint32_t kFlameSpareRows = 3;

struct FlameBox {
  uint32_t frame = 0;
  uint32_t site = 0;  // The heaviest in it.
  uint32_t depth = 0;
  double x = 0;
  double width = 0;
  uint64_t samples = 0;
  uint64_t inferred = 0;  // The part of the weight in which this frame is inferred.
  profile::TopAmounts now;
  profile::TopAmounts base;
  bool is_folded = false;
};

struct FlameLayout {
  std::vector<FlameBox> boxes;     // The root first, and then by depth.
  std::vector<FlameBox> too_deep;  // Those of the first row that is left out.
};

FlameLayout LayOutFlames(const StackTree& tree, const ArrangedTree& arranged, double span);

}  // namespace unwindfs::exports
