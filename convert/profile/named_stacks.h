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
  std::string signature;  // With FrameKinds::kDistinct, if it says more than the name.
  FrameKind kind = FrameKind::kUser;

  const std::string& whole_name() const { return signature.empty() ? name : signature; }
};

struct NamedStack : Totals {
  size_t first = 0;
  uint32_t depth = 0;
  uint32_t shared = 0;  // How many frames of its row are also those of the stack before.
  // With FrameKinds::kDistinct, the part of its row that was stitched on from other samples.
  uint32_t first_inferred = 0;
  uint32_t inferred = 0;

  bool IsInferred(uint32_t at) const {
    return at >= first_inferred && at - first_inferred < inferred;
  }
};

struct NamedStacks {
  std::vector<NamedFrame> frames;  // Those that the stacks have. Distinct, and sorted by name.
  std::vector<NamedStack> stacks;  // Distinct, and sorted by their frames.
  std::vector<uint32_t> rows;

  // Indexes into `frames`. The first is the thread's name.
  std::span<const uint32_t> Row(const NamedStack& stack) const {
    return std::span(rows).subspan(stack.first, stack.depth);
  }
};

enum class FrameKinds {
  kMerged,  // One name is one frame, of kind kUser.
  // Overloads are two frames, and so is a function that is inlined in one place and called in
  // another. A chain that ends short of its root starts with "[cut short]".
  kDistinct,
};

NamedStacks NameStacks(const Profile& profile, size_t event, FrameKinds kinds);

}  // namespace unwindfs::profile
