#include "convert/export/flame_stacks.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>
#include <utility>

namespace unwindfs::exports {
namespace {

void AppendStacks(profile::NamedStacks from, profile::NamedStacks& to) {
  for (profile::NamedStack stack : from.stacks) {
    stack.first += to.rows.size();
    to.stacks.push_back(stack);
  }
  for (const uint32_t frame : from.rows) to.rows.push_back(frame + to.frames.size());
  for (profile::NamedFrame& frame : from.frames) to.frames.push_back(std::move(frame));
}

// Two builds need not inline the same calls, so a comparison goes by function alone.
std::vector<uint32_t> GroupByFunction(const std::vector<profile::NamedFrame>& frames) {
  const auto key = [&frames](uint32_t frame) {
    return std::tie(frames[frame].name, frames[frame].signature);
  };
  std::vector<uint32_t> order(frames.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  std::vector<uint32_t> groups(frames.size());
  for (size_t at = 1; at < order.size(); ++at) {
    groups[order[at]] = groups[order[at - 1]] + (key(order[at]) == key(order[at - 1]) ? 0 : 1);
  }
  return groups;
}

// Two builds that are called app-old and app-new would have no box in common. So where no thread's
// name is in both profiles, the heaviest of each are taken for the same.
void PairRenamedThreads(FlameStacks& stacks) {
  std::map<uint32_t, uint64_t> own;
  std::map<uint32_t, uint64_t> base;
  for (size_t index = 0; index < stacks.named.stacks.size(); ++index) {
    const profile::NamedStack& stack = stacks.named.stacks[index];
    (index < stacks.first_base_stack ? own : base)[stacks.named.Row(stack)[0]] += stack.weight;
  }
  if (own.empty() || base.empty()) return;
  std::set<uint32_t> own_groups;
  for (const auto& thread : own) own_groups.insert(stacks.groups[thread.first]);
  for (const auto& thread : base) {
    if (own_groups.contains(stacks.groups[thread.first])) return;
  }
  const auto heaviest = [](const std::map<uint32_t, uint64_t>& threads) {
    return std::ranges::max_element(threads, {}, [](const auto& thread) { return thread.second; })
        ->first;
  };
  stacks.groups[heaviest(base)] = stacks.groups[heaviest(own)];
}

FlameBox SumBox(const FlameStacks& stacks, std::span<const uint32_t> members, uint32_t depth) {
  FlameBox box{.depth = depth};
  for (const uint32_t member : members) {
    const profile::NamedStack& stack = stacks.named.stacks[member];
    if (member >= stacks.first_base_stack) {
      box.base += stack.weight;
      continue;
    }
    box.total.samples += stack.samples;
    box.total.weight += stack.weight;
    if (depth == 0) continue;
    box.frame = stacks.named.Row(stack)[depth - 1];
    if (stack.IsInferred(depth - 1)) box.inferred += stack.weight;
  }
  return box;
}

}  // namespace

FlameStacks GatherFlameStacks(const ExportInput& input) {
  constexpr profile::FrameKinds kKinds = profile::FrameKinds::kDistinct;
  FlameStacks stacks{.named = profile::NameStacks(input.profile, input.event, kKinds)};
  stacks.first_base_stack = stacks.named.stacks.size();
  if (input.base) {
    AppendStacks(profile::NameStacks(*input.base->profile, input.base->event, kKinds),
                 stacks.named);
    stacks.groups = GroupByFunction(stacks.named.frames);
    PairRenamedThreads(stacks);
  } else {
    stacks.groups.resize(stacks.named.frames.size());
    std::iota(stacks.groups.begin(), stacks.groups.end(), 0);
  }
  return stacks;
}

std::vector<FlameBox> LayOutFlames(const FlameStacks& stacks, double least_share) {
  std::vector<uint32_t> all(stacks.named.stacks.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<FlameBox> boxes = {SumBox(stacks, all, 0)};
  std::vector<std::span<uint32_t>> members = {all};  // By box: the stacks that pass through it.
  const double least_weight =
      std::max(1.0, least_share * static_cast<double>(boxes[0].total.weight));
  for (size_t parent = 0; parent < boxes.size(); ++parent) {
    const uint32_t depth = boxes[parent].depth;
    // The stacks that end in the parent come first, as they do in sorted rows.
    const auto callee = [&](uint32_t member) {
      const std::span<const uint32_t> row = stacks.named.Row(stacks.named.stacks[member]);
      return depth < row.size() ? stacks.groups[row[depth]] + 1 : 0;
    };
    std::span<uint32_t> rest = members[parent];
    if (!std::ranges::is_sorted(rest, {}, callee)) std::ranges::stable_sort(rest, {}, callee);
    uint64_t start = boxes[parent].start;
    rest = {std::ranges::upper_bound(rest, 0U, {}, callee), rest.end()};
    while (!rest.empty()) {
      const size_t count =
          std::ranges::upper_bound(rest, callee(rest[0]), {}, callee) - rest.begin();
      FlameBox box = SumBox(stacks, rest.first(count), depth + 1);
      box.start = std::exchange(start, start + box.total.weight);
      if (static_cast<double>(box.total.weight) >= least_weight) {
        boxes.push_back(box);
        members.push_back(rest.first(count));
      }
      rest = rest.subspan(count);
    }
  }
  return boxes;
}

}  // namespace unwindfs::exports
