#include "convert/profile/named_stacks.h"

#include <algorithm>
#include <tuple>

#include "convert/base/demangle.h"
#include "convert/base/text.h"

namespace unwindfs::profile {
namespace {

// Makes each label's symbol its signature, or 0 where that would only repeat its name.
void SpellOutSignatures(FrameLabels& labels) {
  absl::flat_hash_map<uint32_t, uint32_t> signatures = {{0, 0}};
  for (std::vector<FrameLabel>& group : labels.frames) {
    for (FrameLabel& label : group) {
      const auto [entry, is_new] = signatures.try_emplace(label.symbol);
      if (is_new) {
        entry->second =
            labels.strings.Intern(EscapedText(DemangleSignature(labels.strings[label.symbol])));
      }
      label.symbol = entry->second == label.function ? 0 : entry->second;
    }
  }
}

// The labels of the event's stacks: by location, then by thread, and last that of a cut.
FrameLabels LabelStacks(const Profile& profile, size_t event, FrameKinds kinds) {
  const bool is_distinct = kinds == FrameKinds::kDistinct;
  FrameLabels labels = is_distinct
                           ? LabelFrames(profile, LabelDetail::kSources, NamelessCode::kByFunction)
                           : LabelFrames(profile, LabelDetail::kFunctions);
  const size_t first_thread = labels.frames.size();
  for (const Thread& thread : profile.threads) {
    labels.frames.push_back(
        {{.function = labels.strings.Intern(thread.comm), .kind = FrameKind::kThread}});
  }
  labels.frames.push_back(
      {{.function = labels.strings.Intern("[cut short]"), .kind = FrameKind::kCut}});

  std::vector<uint8_t> is_used(labels.frames.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    is_used[first_thread + stack.thread] = 1;
    if (is_distinct && stack.is_cut) is_used.back() = 1;
    for (const LocationId frame : profile.FramesOf(stack)) is_used[frame] = 1;
  }
  for (size_t group = 0; group < is_used.size(); ++group) {
    if (is_used[group] == 0) labels.frames[group].clear();
  }
  if (is_distinct) SpellOutSignatures(labels);
  return labels;
}

// Numbers the distinct frames in the order of their names, so that rows sort as their text does.
// Gives the numbers of each group of labels, last label first.
std::vector<std::vector<uint32_t>> RankFrames(const FrameLabels& labels, FrameKinds kinds,
                                              std::vector<NamedFrame>& frames) {
  using Key = std::tuple<uint32_t, uint32_t, FrameKind>;
  const auto key_of = [kinds](const FrameLabel& label) {
    return Key(label.function, label.symbol,
               kinds == FrameKinds::kDistinct ? label.kind : FrameKind::kUser);
  };
  absl::flat_hash_map<Key, uint32_t> ranks;
  std::vector<Key> keys;
  for (const std::vector<FrameLabel>& group : labels.frames) {
    for (const FrameLabel& label : group) {
      if (ranks.try_emplace(key_of(label)).second) keys.push_back(key_of(label));
    }
  }
  std::ranges::sort(keys, {}, [&labels](const Key& key) {
    return std::tie(labels.strings[std::get<0>(key)], labels.strings[std::get<1>(key)],
                    std::get<2>(key));
  });
  for (const auto& [name, signature, kind] : keys) {
    ranks[{name, signature, kind}] = frames.size();
    frames.push_back({labels.strings[name], labels.strings[signature], kind});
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
  NamedStacks result;
  const std::vector<std::vector<uint32_t>> ranked =
      RankFrames(LabelStacks(profile, event, kinds), kinds, result.frames);
  const size_t first_thread = profile.table.locations.size();
  const bool is_distinct = kinds == FrameKinds::kDistinct;

  std::vector<NamedStack> stacks;
  result.rows.reserve(profile.frames.size() + profile.stacks.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    NamedStack named{{stack.samples, stack.weight}, result.rows.size()};
    result.rows.push_back(ranked[first_thread + stack.thread][0]);
    if (is_distinct && stack.is_cut) result.rows.push_back(ranked.back()[0]);
    named.first_inferred = result.rows.size() - named.first;
    const std::span<const LocationId> frames = profile.FramesOf(stack);
    for (size_t depth = 0; depth < frames.size(); ++depth) {
      const std::vector<uint32_t>& ranks = ranked[frames[frames.size() - 1 - depth]];
      for (const uint32_t rank : ranks) result.rows.push_back(rank);
      if (is_distinct && depth < stack.inferred) named.inferred += ranks.size();
    }
    named.depth = result.rows.size() - named.first;
    stacks.push_back(named);
  }

  const auto before = [&result](const NamedStack& left, const NamedStack& right) {
    const auto a = result.Row(left);
    const auto b = result.Row(right);
    const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
    if (in_b == b.end()) return in_a == a.end() && left.inferred < right.inferred;
    return in_a == a.end() || *in_a < *in_b;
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
