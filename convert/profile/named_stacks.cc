#include "convert/profile/named_stacks.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "convert/profile/frame_labels.h"
#include "convert/profile/row_sort.h"

namespace unwindfs::profile {
namespace {

// The labels of the event's stacks: by location, and then by thread.
FrameLabels LabelStacks(const Profile& profile, size_t event) {
  FrameLabels labels = LabelFrames(profile, LabelDetail::kFunctions);
  const size_t first_thread = labels.frames.size();
  for (const Thread& thread : profile.threads) {
    labels.frames.push_back({{.function = labels.strings.Intern(thread.comm)}});
  }

  std::vector<uint8_t> is_used(labels.frames.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    is_used[first_thread + stack.thread] = 1;
    for (const LocationId frame : profile.FramesOf(stack)) is_used[frame] = 1;
  }
  for (size_t group = 0; group < is_used.size(); ++group) {
    if (is_used[group] == 0) labels.frames[group].clear();
  }
  return labels;
}

// The numbers of each group of labels, last label first.
struct GroupRanks {
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> ends = {0};

  std::span<const uint32_t> operator[](size_t group) const {
    return std::span(ranks).subspan(ends[group], ends[group + 1] - ends[group]);
  }
};

// Numbers the distinct frames in the order of their names, so that rows sort as their text does.
GroupRanks RankFrames(const FrameLabels& labels, std::vector<std::string>& frames) {
  GroupRanks groups;
  std::vector<uint32_t> names;
  std::vector<uint32_t> rank_of(labels.strings.size());
  for (const LabelGroup& group : labels.frames) {
    for (auto label = group.rbegin(); label != group.rend(); ++label) {
      if (std::exchange(rank_of[label->function], 1) == 0) names.push_back(label->function);
      groups.ranks.push_back(label->function);
    }
    groups.ends.push_back(groups.ranks.size());
  }

  std::ranges::sort(names, {},
                    [&labels](uint32_t name) -> std::string_view { return labels.strings[name]; });
  frames.reserve(names.size());
  for (const uint32_t name : names) {
    rank_of[name] = frames.size();
    frames.push_back(labels.strings[name]);
  }
  for (uint32_t& rank : groups.ranks) rank = rank_of[rank];
  return groups;
}

// Adds `stacks` to those of `named`, which has their rows.
void SortAndMerge(const std::vector<NamedStack>& stacks, NamedStacks& named) {
  std::vector<SortedRow> rows;
  rows.reserve(stacks.size());
  for (uint32_t index = 0; index < stacks.size(); ++index) {
    rows.push_back({named.Row(stacks[index]), index});
  }
  SortRows(rows);
  named.stacks.reserve(stacks.size());
  for (const SortedRow& row : rows) {
    const NamedStack& stack = stacks[row.index];
    // No row is empty, and none follows a longer one that begins with it.
    if (row.shared == stack.depth) {
      named.stacks.back().samples += stack.samples;
      named.stacks.back().weight += stack.weight;
    } else {
      named.stacks.emplace_back(stack).shared = row.shared;
    }
  }
}

}  // namespace

NamedStacks NameStacks(const Profile& profile, size_t event) {
  NamedStacks result;
  const GroupRanks ranked = RankFrames(LabelStacks(profile, event), result.frames);
  const size_t first_thread = profile.table.locations.size();

  std::vector<NamedStack> stacks;
  stacks.reserve(profile.stacks.size());
  // Room that is never touched costs nothing, and inlined frames make a row longer.
  result.rows.reserve(profile.frames.size() * 3 / 2 + profile.stacks.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    NamedStack named{{stack.samples, stack.weight}, result.rows.size()};
    result.rows.push_back(ranked[first_thread + stack.thread][0]);
    const std::span<const LocationId> frames = profile.FramesOf(stack);
    for (size_t depth = 0; depth < frames.size(); ++depth) {
      const std::span<const uint32_t> ranks = ranked[frames[frames.size() - 1 - depth]];
      for (const uint32_t rank : ranks) result.rows.push_back(rank);
    }
    named.depth = result.rows.size() - named.first;
    stacks.push_back(named);
  }
  SortAndMerge(stacks, result);
  return result;
}

}  // namespace unwindfs::profile
