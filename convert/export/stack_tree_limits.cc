// How a StackTree comes within its limits.
#include <algorithm>
#include <array>
#include <functional>

#include "convert/export/stack_tree.h"

namespace unwindfs::exports {
namespace {

// Each is a multiple of the one before, so that whole cells add up. After a day they double.
constexpr auto kCellLengthsMs =
    std::to_array<int64_t>({1, 5, 10, 50, 100, 500, 1000, 5000, 10'000, 30'000, 60'000, 300'000,
                            600'000, 1'800'000, 3'600'000, 21'600'000, 86'400'000});

}  // namespace

void StackTree::Coarsen() {
  const auto* next = std::ranges::upper_bound(kCellLengthsMs, cell_ms);
  const int64_t ratio = next == kCellLengthsMs.end() ? 2 : *next / cell_ms;
  cell_ms *= ratio;
  for (Tally& tally : tallies) {
    if (tally.cell == Tally::kNoTime) continue;
    tally.cell = tally.cell / ratio - (tally.cell % ratio < 0 ? 1 : 0);
  }
}

void StackTree::FitCellsToSamples(size_t event) {
  int64_t samples = 0;
  for (const Tally& tally : tallies) {
    if (tally.cell != Tally::kNoTime && series[tally.series].event == event) {
      samples += static_cast<int64_t>(std::max<uint64_t>(tally.sum.samples, 1));
    }
  }
  while (cell_ms < 100 && cells() > 100 && samples < 4 * cells()) Coarsen();
}

// Coarser time keeps every figure exact, so it comes first, for as long as the heatmap stays of
// use.
void StackTree::Fit() {
  bool keeps_innermost = true;
  for (size_t kept_nodes = std::min(limits.nodes, nodes.size());;) {
    MergeTallies(tallies);
    merged_tallies_ = tallies.size();
    const bool has_room_for_nodes = nodes.size() <= limits.nodes;
    if (has_room_for_nodes && tallies.size() <= limits.tallies) return;
    if (has_room_for_nodes && cells() >= (kept_nodes > limits.nodes / 8 ? 1000 : 24)) {
      Coarsen();
      is_coarser = true;
    } else if (kept_nodes > limits.nodes / 256) {
      MergeThinStacks(kept_nodes /= 2, keeps_innermost);
    } else if (std::exchange(keeps_innermost, false)) {
      kept_nodes = std::min(limits.nodes, nodes.size());
    } else {
      return;
    }
  }
}

// Each event and side counts alike, whatever its unit.
std::vector<double> StackTree::SharesOfNodes() const {
  std::vector<double> of_series(series.size());
  for (const Tally& tally : tallies) {
    of_series[tally.series] += static_cast<double>(tally.sum.weight);
  }
  std::map<std::pair<uint32_t, bool>, double> wholes;
  for (uint32_t at = 0; at < series.size(); ++at) {
    wholes[{series[at].event, series[at].is_base}] += of_series[at];
  }
  for (uint32_t at = 0; at < series.size(); ++at) {
    of_series[at] = std::max(wholes[{series[at].event, series[at].is_base}], 1.0);
  }
  std::vector<double> shares(nodes.size());
  for (const Tally& tally : tallies) {
    shares[tally.node] += static_cast<double>(tally.sum.weight) / of_series[tally.series];
  }
  for (size_t node = nodes.size() - 1; node > 0; --node) shares[nodes[node].parent] += shares[node];
  return shares;
}

// A thin stack keeps the callers that it shares with heavier ones, and its innermost function and
// what its thread was doing. One frame stands for all that was between.
void StackTree::MergeThinStacks(size_t kept_nodes, bool keeps_innermost) {
  const std::vector<double> shares = SharesOfNodes();
  std::vector<double> ranked = shares;
  const auto first_thin = ranked.begin() + std::min<ptrdiff_t>(kept_nodes, std::ssize(ranked) - 1);
  std::nth_element(ranked.begin(), first_thin, ranked.end(), std::greater());
  const uint32_t marker = SiteNamed("[merged]", CodeKind::kMerged);
  const uint32_t any_function = SiteNamed("[merged functions]", CodeKind::kUnnamed);
  const std::vector<TreeNode> old = std::exchange(nodes, {TreeNode()});
  const auto frame_at = [&](uint32_t node) { return frames[sites[old[node].site].frame]; };
  children_.clear();

  std::vector<uint32_t> kept_part(old.size());  // The new node at which it ends.
  std::vector<bool> is_thin(old.size());
  for (uint32_t node = 1; node < old.size(); ++node) {
    const uint32_t parent = old[node].parent;
    is_thin[node] =
        is_thin[parent] || (shares[node] <= *first_thin && frame_at(node).kind != CodeKind::kCut);
    kept_part[node] =
        is_thin[node] ? kept_part[parent] : ChildOf(kept_part[parent], old[node].site);
  }
  const auto shorten = [&](uint32_t last) {
    const bool has_state = frame_at(last).is_task_state();
    const uint32_t function = has_state ? old[last].parent : last;
    const bool has_function = is_thin[function] && frame_at(function).is_function();
    uint32_t node = kept_part[last];
    if (is_thin[has_function ? old[function].parent : function] && nodes[node].site != marker) {
      node = ChildOf(node, marker);
    }
    if (has_function) node = ChildOf(node, keeps_innermost ? old[function].site : any_function);
    return has_state ? ChildOf(node, old[last].site) : node;
  };
  std::vector<uint32_t> moved(old.size());
  for (Tally& tally : tallies) {
    uint32_t& node = moved[tally.node];
    if (node == 0) node = is_thin[tally.node] ? shorten(tally.node) : kept_part[tally.node];
    tally.node = node;
  }
  has_merged = true;
}

}  // namespace unwindfs::exports
