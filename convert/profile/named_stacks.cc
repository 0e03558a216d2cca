#include "convert/profile/named_stacks.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "convert/base/demangle.h"
#include "convert/base/text.h"
#include "convert/profile/row_sort.h"

namespace unwindfs::profile {
namespace {

// Makes each label's symbol its signature, or 0 where that would only repeat its name.
void SpellOutSignatures(FrameLabels& labels) {
  absl::flat_hash_map<uint32_t, uint32_t> signatures = {{0, 0}};
  for (LabelGroup& group : labels.frames) {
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

// The numbers of each group of labels, last label first.
struct GroupRanks {
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> ends = {0};

  std::span<const uint32_t> operator[](size_t group) const {
    return std::span(ranks).subspan(ends[group], ends[group + 1] - ends[group]);
  }
};

// Numbers the distinct frames in the order of their names, so that rows sort as their text does.
GroupRanks RankFrames(const FrameLabels& labels, FrameKinds kinds,
                      std::vector<NamedFrame>& frames) {
  struct Distinct {
    std::string_view name;
    std::string_view signature;
    FrameKind kind;
    uint32_t number;  // In order of first appearance.
  };
  std::vector<Distinct> distinct;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, FrameKind>, uint32_t> numbers;
  GroupRanks groups;
  for (const LabelGroup& group : labels.frames) {
    for (auto label = group.rbegin(); label != group.rend(); ++label) {
      const FrameKind kind = kinds == FrameKinds::kDistinct ? label->kind : FrameKind::kUser;
      const auto [entry, is_new] =
          numbers.try_emplace({label->function, label->symbol, kind}, distinct.size());
      if (is_new) {
        distinct.push_back(
            {labels.strings[label->function], labels.strings[label->symbol], kind, entry->second});
      }
      groups.ranks.push_back(entry->second);
    }
    groups.ends.push_back(groups.ranks.size());
  }

  std::ranges::sort(distinct, {}, [](const Distinct& frame) {
    return std::tie(frame.name, frame.signature, frame.kind, frame.number);
  });
  std::vector<uint32_t> rank_of(distinct.size());
  frames.reserve(distinct.size());
  for (const auto& [name, signature, kind, number] : distinct) {
    rank_of[number] = frames.size();
    frames.push_back({std::string(name), std::string(signature), kind});
  }
  for (uint32_t& rank : groups.ranks) rank = rank_of[rank];
  return groups;
}

// Adds `stacks` to those of `named`, which has their rows.
void SortAndMerge(std::vector<NamedStack> stacks, NamedStacks& named) {
  if (!std::ranges::is_sorted(stacks, {}, &NamedStack::inferred)) {
    std::ranges::stable_sort(stacks, {}, &NamedStack::inferred);
  }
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
    if (row.shared == stack.depth && stack.inferred == named.stacks.back().inferred) {
      named.stacks.back().samples += stack.samples;
      named.stacks.back().weight += stack.weight;
    } else {
      named.stacks.emplace_back(stack).shared = row.shared;
    }
  }
}

}  // namespace

NamedStacks NameStacks(const Profile& profile, size_t event, FrameKinds kinds) {
  NamedStacks result;
  const GroupRanks ranked = RankFrames(LabelStacks(profile, event, kinds), kinds, result.frames);
  const size_t first_thread = profile.table.locations.size();
  const bool is_distinct = kinds == FrameKinds::kDistinct;

  std::vector<NamedStack> stacks;
  stacks.reserve(profile.stacks.size());
  // Room that is never touched costs nothing, and inlined frames make a row longer.
  result.rows.reserve(profile.frames.size() * 3 / 2 + profile.stacks.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    NamedStack named{{stack.samples, stack.weight}, result.rows.size()};
    result.rows.push_back(ranked[first_thread + stack.thread][0]);
    if (is_distinct && stack.is_cut)
      result.rows.push_back(ranked[first_thread + profile.threads.size()][0]);
    named.first_inferred = result.rows.size() - named.first;
    const std::span<const LocationId> frames = profile.FramesOf(stack);
    for (size_t depth = 0; depth < frames.size(); ++depth) {
      const std::span<const uint32_t> ranks = ranked[frames[frames.size() - 1 - depth]];
      for (const uint32_t rank : ranks) result.rows.push_back(rank);
      if (is_distinct && depth < stack.inferred) named.inferred += ranks.size();
    }
    named.depth = result.rows.size() - named.first;
    stacks.push_back(named);
  }
  SortAndMerge(std::move(stacks), result);
  return result;
}

}  // namespace unwindfs::profile
