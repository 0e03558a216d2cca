#include "convert/profile/stack_summer.h"

#include <xxhash.h>

#include <algorithm>

namespace unwindfs::profile {

// The stack is appended as if it were new, and taken back if it is not.
uint32_t StackSummer::Add(StackTotals stack, std::span<const LocationId> frames) {
  stack.depth = frames.size();
  stack.first_frame = profile_.frames.size();
  profile_.frames.insert(profile_.frames.end(), frames.begin(), frames.end());
  profile_.stacks.push_back(stack);
  const uint64_t hash = XXH3_64bits_withSeed(frames.data(), frames.size_bytes(),
                                             uint64_t{stack.thread} << 32 | stack.event);
  const auto [key, is_new] = stacks_.insert({hash, profile_.stacks.size() - 1});
  if (is_new) return key->index;
  profile_.stacks.pop_back();
  profile_.frames.resize(stack.first_frame);
  profile_.stacks[key->index].samples += stack.samples;
  profile_.stacks[key->index].weight += stack.weight;
  return key->index;
}

bool StackSummer::Equal::operator()(const Key& left, const Key& right) const {
  if (left.hash != right.hash) return false;
  const StackTotals& a = profile->stacks[left.index];
  const StackTotals& b = profile->stacks[right.index];
  return a.event == b.event && a.thread == b.thread && a.inferred == b.inferred &&
         a.is_cut == b.is_cut && std::ranges::equal(profile->FramesOf(a), profile->FramesOf(b));
}

}  // namespace unwindfs::profile
