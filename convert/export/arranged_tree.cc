#include "convert/export/arranged_tree.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "convert/profile/short_name.h"

namespace unwindfs::exports {
namespace {

// Gives the used numbers in the order of their keys, with 0 first, and makes `ranks` their places.
template <typename Key>
std::vector<uint32_t> RankUsed(std::vector<uint32_t>& ranks, const Key& key) {
  std::vector<uint32_t> order = {0};
  for (uint32_t number = 1; number < ranks.size(); ++number) {
    if (ranks[number] != 0) order.push_back(number);
  }
  std::sort(order.begin() + 1, order.end(),
            [&](uint32_t a, uint32_t b) { return key(a) < key(b); });
  for (uint32_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  return order;
}

// Gives each site's new number.
std::vector<uint32_t> ArrangeSites(const StackTree& tree, ArrangedTree& arranged) {
  std::vector<uint32_t> site_ranks(tree.sites.size());
  std::vector<uint32_t> frame_ranks(tree.frames.size());
  for (const TreeNode& node : tree.nodes) {
    site_ranks[node.site] = frame_ranks[tree.sites[node.site].frame] = 1;
  }
  const auto frame_key = [&tree](uint32_t number) {
    const TreeFrame& frame = tree.frames[number];
    return std::tie(tree.strings[frame.name], tree.strings[frame.signature], frame.kind,
                    frame.is_inlined);
  };
  for (const uint32_t frame : RankUsed(frame_ranks, frame_key)) {
    arranged.frames.push_back({tree.frames[frame], frame_ranks[frame]});
  }
  const auto renumbered = [&](uint32_t number) {
    TreeSite site = tree.sites[number];
    site.frame = frame_ranks[site.frame];
    return site;
  };
  const auto site_key = [&](uint32_t number) { return renumbered(number).key(); };
  for (const uint32_t site : RankUsed(site_ranks, site_key)) {
    arranged.sites.push_back(renumbered(site));
  }
  return site_ranks;
}

// Gives each node's new number.
std::vector<uint32_t> ArrangeNodes(const StackTree& tree, const std::vector<uint32_t>& site_ranks,
                                   ArrangedTree& arranged) {
  const std::vector<TreeNode>& nodes = tree.nodes;
  std::vector<uint32_t> sizes(nodes.size(), 1);
  for (size_t node = nodes.size() - 1; node > 0; --node) sizes[nodes[node].parent] += sizes[node];
  std::vector<uint32_t> places(nodes.size());
  std::vector<uint32_t> next_places(nodes.size(), 1);  // For the next child.
  arranged.nodes.resize(nodes.size());
  for (uint32_t node = 1; node < nodes.size(); ++node) {
    const uint32_t parent = nodes[node].parent;
    places[node] = next_places[parent];
    next_places[parent] += sizes[node];
    next_places[node] = places[node] + 1;
    arranged.nodes[places[node]] = {places[parent], site_ranks[nodes[node].site]};
  }
  return places;
}

// Two builds need not inline the same calls, so a comparison goes by function alone.
void GroupByFunction(std::vector<ArrangedFrame>& frames) {
  for (size_t at = 1; at < frames.size(); ++at) {
    const ArrangedFrame& before = frames[at - 1];
    ArrangedFrame& frame = frames[at];
    if (frame.is_function() && before.is_function() && frame.name == before.name &&
        frame.signature == before.signature) {
      frame.group = before.group;
    }
  }
}

// Two builds that are called app-old and app-new would have no box in common. So where no thread's
// name is in both profiles, the heaviest of each are taken for the same.
void PairRenamedThreads(const StackTree& tree, ArrangedTree& arranged) {
  std::vector<uint32_t> thread_of(arranged.nodes.size());
  for (uint32_t node = 1; node < thread_of.size(); ++node) {
    const uint32_t parent = arranged.nodes[node].parent;
    thread_of[node] = parent == 0 ? arranged.FrameAt(node).group : thread_of[parent];
  }
  std::map<uint32_t, uint64_t> own;
  std::map<uint32_t, uint64_t> base;
  for (const Tally& tally : arranged.tallies) {
    (tree.series[tally.series].is_base ? base : own)[thread_of[tally.node]] += tally.sum.weight;
  }
  const auto is_own = [&own](const auto& thread) { return own.contains(thread.first); };
  if (own.empty() || base.empty() || std::ranges::any_of(base, is_own)) return;
  const auto heaviest = [](const std::map<uint32_t, uint64_t>& threads) {
    return std::ranges::max_element(threads, {}, [](const auto& thread) { return thread.second; })
        ->first;
  };
  arranged.frames[heaviest(base)].group = heaviest(own);
}

}  // namespace

ArrangedTree Arrange(const StackTree& tree) {
  ArrangedTree arranged{.tallies = tree.tallies};
  const std::vector<uint32_t> places = ArrangeNodes(tree, ArrangeSites(tree, arranged), arranged);
  bool has_base = false;
  for (Tally& tally : arranged.tallies) {
    tally.node = places[tally.node];
    has_base |= tree.series[tally.series].is_base;
  }
  MergeTallies(arranged.tallies);
  if (has_base) {
    GroupByFunction(arranged.frames);
    PairRenamedThreads(tree, arranged);
  }
  return arranged;
}

std::vector<std::string> LabelParts(const StackTree& tree, const TreeFrame& frame) {
  // Only a compiler's names have scopes and arguments.
  if (frame.kind >= CodeKind::kJit) return {tree.strings[frame.name]};
  return profile::ShortNameParts(tree.strings[frame.name]);
}

std::string StyleOf(const StackTree& tree, const TreeFrame& frame) {
  // By CodeKind.
  constexpr std::array<std::string_view, 11> kStyles = {
      "program", "library",   "kernel", "jit", "unnamed", "thread",
      "blocked", "preempted", "thread", "gap", "gap"};
  const std::string_view style = kStyles.at(static_cast<size_t>(frame.kind));
  if (!frame.is_function()) return std::string(style);
  if (frame.is_inlined) return fmt::format("{}-inlined", style);
  const std::string& name = tree.strings[frame.name];
  return fmt::format("{}{}", style, XXH3_64bits(name.data(), name.size()) % 3);
}

}  // namespace unwindfs::exports
