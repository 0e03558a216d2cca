#include "convert/export/flame_layout.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <utility>

namespace unwindfs::exports {
namespace {

// The nodes of an ArrangedTree, merged by function, with recursion folded.
class FoldedTree {
 public:
  struct Spot {
    uint32_t parent = 0;
    uint32_t frame = 0;
    uint32_t first_child = 0;
    uint32_t next_sibling = 0;
    uint32_t heaviest_node = 0;
    bool is_folded = false;
    uint64_t samples = 0;
    uint64_t inferred = 0;
    std::array<uint64_t, 2> weight{};  // The second is the base's.
    std::array<double, 2> squares{};
  };

  FoldedTree(const StackTree& tree, const ArrangedTree& arranged)
      : arranged_(arranged), spot_of_(arranged.nodes.size()), last_inferred_(spot_of_.size()) {
    Fold();
    Sum(tree);
  }

  std::vector<Spot> spots{1};

 private:
  uint32_t ChildOf(uint32_t parent, uint32_t frame) {
    // Most spots have one child, which so needs no look-up.
    const uint32_t first = spots[parent].first_child;
    if (first != 0 && spots[first].frame == frame) return first;
    const auto spot = static_cast<uint32_t>(spots.size());
    if (first == 0) {
      spots.push_back({parent, frame});
      return spots[parent].first_child = spot;
    }
    const auto [entry, is_new] = later_children_.try_emplace({parent, frame}, spot);
    if (is_new) spots.push_back({parent, frame, 0, std::exchange(spots[first].next_sibling, spot)});
    return entry->second;
  }

  void Fold() {
    const std::vector<TreeNode>& nodes = arranged_.nodes;
    std::vector<uint32_t> ends(nodes.size());
    for (uint32_t node = nodes.size() - 1; node > 0; --node) {
      if (ends[node] == 0) ends[node] = node + 1;
      if (ends[nodes[node].parent] == 0) ends[nodes[node].parent] = ends[node];
    }
    std::vector<uint32_t> anchors(nodes.size());
    std::vector<uint32_t> until(arranged_.frames.size());
    for (uint32_t node = 1; node < nodes.size(); ++node) {
      const uint32_t above = nodes[node].parent;
      const uint32_t group = arranged_.FrameAt(node).group;
      const bool is_repeat = node < until[group];
      if (!is_repeat) until[group] = ends[node];
      anchors[node] = is_repeat ? anchors[above] : node;
      const uint32_t from = is_repeat ? anchors[above] : above;
      const uint32_t caller = spot_of_[from];
      const uint32_t spot =
          is_repeat && spots[caller].frame == group ? caller : ChildOf(caller, group);
      if (spot == caller || caller != spot_of_[above]) spots[spot].is_folded = true;
      spot_of_[node] = spot;
      last_inferred_[node] =
          arranged_.sites[nodes[node].site].is_inferred ? spot : last_inferred_[from];
    }
  }

  void Sum(const StackTree& tree) {
    std::vector<uint64_t> of_nodes(spot_of_.size());
    for (const Tally& tally : arranged_.tallies) {
      const auto [samples, weight] = tally.sum;
      const size_t side = tree.series[tally.series].is_base ? 1 : 0;
      const CodeKind kind = arranged_.FrameAt(tally.node).kind;
      double each =
          static_cast<double>(weight) / static_cast<double>(std::max<uint64_t>(samples, 1));
      if (kind == CodeKind::kBlocked || kind == CodeKind::kPreempted) each = std::min(each, 1e6);
      Spot& spot = spots[spot_of_[tally.node]];
      spot.weight[side] += weight;
      spot.squares[side] += static_cast<double>(weight) * each;
      if (side == 1) continue;
      spot.samples += samples;
      spots[last_inferred_[tally.node]].inferred += weight;
      of_nodes[tally.node] += weight;
    }
    for (size_t at = spots.size() - 1; at > 0; --at) {
      Spot& parent = spots[spots[at].parent];
      parent.samples += spots[at].samples;
      parent.inferred += spots[at].inferred;
      for (const size_t side : {0, 1}) {
        parent.weight[side] += spots[at].weight[side];
        parent.squares[side] += spots[at].squares[side];
      }
    }
    for (uint32_t node = of_nodes.size() - 1; node > 0; --node) {
      of_nodes[arranged_.nodes[node].parent] += of_nodes[node];
      uint32_t& heaviest = spots[spot_of_[node]].heaviest_node;
      if (heaviest == 0 || of_nodes[node] >= of_nodes[heaviest]) heaviest = node;
    }
  }

  const ArrangedTree& arranged_;
  std::vector<uint32_t> spot_of_;  // By node, as is the next.
  std::vector<uint32_t> last_inferred_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> later_children_;
};

FlameBox BoxOf(const ArrangedTree& arranged, const FoldedTree::Spot& spot) {
  const auto amounts = [&spot](size_t side) {
    return profile::TopAmounts{spot.weight[side], spot.weight[side], spot.squares[side],
                               spot.squares[side]};
  };
  return {.frame = spot.frame,
          .site = arranged.nodes[spot.heaviest_node].site,
          .samples = spot.samples,
          .inferred = arranged.frames[spot.frame].is_function() ? spot.inferred : 0,
          .now = amounts(0),
          .base = amounts(1),
          .is_folded = spot.is_folded};
}

}  // namespace

FlameLayout LayOutFlames(const StackTree& tree, const ArrangedTree& arranged, double span) {
  const std::vector<FoldedTree::Spot> spots = FoldedTree(tree, arranged).spots;
  const double scale = span / static_cast<double>(std::max<uint64_t>(spots[0].weight[0], 1));
  std::vector<FlameBox> boxes = {BoxOf(arranged, spots[0])};
  boxes[0].width = span;
  std::vector<uint32_t> spot_of = {0};  // By box.
  std::vector<double> filled;           // By depth.
  uint32_t last_solid = 0;
  for (size_t caller = 0; caller < boxes.size(); ++caller) {
    const uint32_t depth = boxes[caller].depth + 1;
    if (depth > last_solid + kFlameSpareRows + 1) break;
    filled.resize(depth + 1);
    std::vector<uint32_t> callees;
    for (uint32_t at = spots[spot_of[caller]].first_child; at != 0; at = spots[at].next_sibling) {
      callees.push_back(at);
    }
    std::ranges::sort(callees, {}, [&spots](uint32_t at) { return spots[at].frame; });
    double x = boxes[caller].x;
    for (const uint32_t callee : callees) {
      FlameBox box = BoxOf(arranged, spots[callee]);
      box.depth = depth;
      box.width = static_cast<double>(box.now.total) * scale;
      box.x = std::exchange(x, x + box.width);
      if (box.width >= kFlameSolidWidth) filled[depth] += box.width;
      if (filled[depth] >= span / 100) last_solid = depth;
      if (box.width < kFlameLeastWidth) continue;
      boxes.push_back(box);
      spot_of.push_back(callee);
    }
  }
  const auto deep =
      std::ranges::upper_bound(boxes, last_solid + kFlameSpareRows, {}, &FlameBox::depth);
  return {{boxes.begin(), deep}, {deep, boxes.end()}};
}

}  // namespace unwindfs::exports
