// One event's stacks as rows of names, root first, which is what folded stacks show. Stacks that
// differ only in thread or in the places within their functions are merged.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct NamedStack : Totals {
  size_t first = 0;
  uint32_t depth = 0;
  uint32_t shared = 0;  // How many frames of its row are also those of the stack before.
};

struct NamedStacks {
  std::vector<std::string> frames;  // Those that the stacks have. Distinct, and sorted.
  std::vector<NamedStack> stacks;   // Distinct, and sorted by their frames.
  std::vector<uint32_t> rows;

  // Indexes into `frames`. The first is the thread's name.
  std::span<const uint32_t> Row(const NamedStack& stack) const {
    return std::span(rows).subspan(stack.first, stack.depth);
  }
};

NamedStacks NameStacks(const Profile& profile, size_t event);

}  // namespace unwindfs::profile
