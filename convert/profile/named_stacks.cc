#include "convert/profile/named_stacks.h"

#include <algorithm>

namespace unwindfs::profile {
namespace {

// Numbers the distinct frames in the order of their names, so that rows sort as their text does.
// Gives the numbers of each group of labels, last label first.
std::vector<std::vector<uint32_t>> RankFrames(const FrameLabels& labels, FrameKinds kinds,
                                              std::vector<NamedFrame>& frames) {
  using Key = std::pair<uint32_t, FrameKind>;
  const auto key_of = [kinds](const FrameLabel& label) {
    return Key(label.function, kinds == FrameKinds::kDistinct ? label.kind : FrameKind::kUser);
  };
  absl::flat_hash_map<Key, uint32_t> ranks;
  std::vector<Key> keys;
  for (const std::vector<FrameLabel>& group : labels.frames) {
    for (const FrameLabel& label : group) {
      if (ranks.try_emplace(key_of(label)).second) keys.push_back(key_of(label));
    }
  }
  std::sort(keys.begin(), keys.end(), [&](const Key& a, const Key& b) {
    return a.first != b.first ? labels.strings[a.first] < labels.strings[b.first] : a < b;
  });
  for (const Key& key : keys) {
    ranks[key] = frames.size();
    frames.push_back({labels.strings[key.first], key.second});
  }

  std::vector<std::vector<uint32_t>> ranked;
  ranked.reserve(labels.frames.size());
  for (const std::vector<FrameLabel>& group : labels.frames) {
    std::vector<uint32_t>& numbers = ranked.emplace_back();
    for (auto label = group.rbegin(); label != group.rend(); ++label) {
      numbers.push_back(ranks[key_of(*label)]);
    }
  }
  return ranked;
}

}  // namespace

NamedStacks NameStacks(const Profile& profile, size_t event, FrameKinds kinds) {
  FrameLabels labels = LabelFrames(profile, LabelDetail::kFunctions);
  const size_t first_thread = labels.frames.size();
  for (const Thread& thread : profile.threads) {
    labels.frames.push_back(
        {{.function = labels.strings.Intern(thread.comm), .kind = FrameKind::kThread}});
  }
  NamedStacks result;
  const std::vector<std::vector<uint32_t>> ranked = RankFrames(labels, kinds, result.frames);

  std::vector<NamedStack> stacks;
  result.rows.reserve(profile.frames.size() + profile.stacks.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    const size_t first = result.rows.size();
    result.rows.push_back(ranked[first_thread + stack.thread][0]);
    const std::span<const LocationId> frames = profile.FramesOf(stack);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      for (const uint32_t rank : ranked[*frame]) result.rows.push_back(rank);
    }
    stacks.push_back(
        {{stack.samples, stack.weight}, first, static_cast<uint32_t>(result.rows.size() - first)});
  }

  const auto before = [&result](const NamedStack& left, const NamedStack& right) {
    const auto a = result.Row(left);
    const auto b = result.Row(right);
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  };
  std::sort(stacks.begin(), stacks.end(), before);
  for (const NamedStack& stack : stacks) {
    if (result.stacks.empty() || before(result.stacks.back(), stack)) {
      result.stacks.push_back(stack);
    } else {
      result.stacks.back().samples += stack.samples;
      result.stacks.back().weight += stack.weight;
    }
  }
  return result;
}

}  // namespace unwindfs::profile
