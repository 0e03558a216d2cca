// A StackTree in the order in which it is drawn, with only what its stacks use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/export/stack_tree.h"

namespace unwindfs::exports {

struct ArrangedFrame : TreeFrame {
  uint32_t group = 0;  // The frame that stands for it in a flame graph.
};

// Its texts and series are those of the StackTree.
struct ArrangedTree {
  std::vector<ArrangedFrame> frames;  // The root's, and then by name.
  std::vector<TreeSite> sites;
  std::vector<TreeNode> nodes;  // In preorder.
  std::vector<Tally> tallies;   // Sorted.

  const ArrangedFrame& FrameAt(uint32_t node) const {
    return frames[sites[nodes[node].site].frame];
  }
};

ArrangedTree Arrange(const StackTree& tree);

// Its short name, split after each scope.
std::vector<std::string> LabelParts(const StackTree& tree, const TreeFrame& frame);
// Its class in flame.css. A function has the same shade in every graph.
std::string StyleOf(const StackTree& tree, const TreeFrame& frame);

}  // namespace unwindfs::exports
