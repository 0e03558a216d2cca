// One event's stacks as rows of names, root first, which is what folded stacks and the flame graph
// show. Stacks that differ only in thread or in the places within their functions are merged.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "convert/profile/frame_labels.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct NamedFrame {
  std::string name;
  FrameKind kind = FrameKind::kUser;
};

struct NamedStack : Totals {
  size_t first = 0;
  uint32_t depth = 0;
};

struct NamedStacks {
  std::vector<NamedFrame> frames;  // Distinct, and sorted by name.
  std::vector<NamedStack> stacks;  // Distinct, and sorted by their frames.
  std::vector<uint32_t> rows;

  // Indexes into `frames`. The first is the thread's name.
  std::span<const uint32_t> Row(const NamedStack& stack) const {
    return std::span(rows).subspan(stack.first, stack.depth);
  }
};

enum class FrameKinds {
  kMerged,    // One name is one frame, of kind kUser.
  kDistinct,  // A function that is inlined in one place and called in another is two.
};

NamedStacks NameStacks(const Profile& profile, size_t event, FrameKinds kinds);

}  // namespace unwindfs::profile
