// Ranges that never overlap, in order. A copy costs nothing, and a change or a search takes
// logarithmic time, so a process's mappings can be kept as they were at each sample and each fork.
//
// It is a treap whose nodes never change: an edit makes new nodes along one path, and shares the
// rest with earlier copies. Any thread may therefore read a copy while another edits the original.
#pragma once

#include <absl/hash/hash.h>

#include <cstddef>
#include <memory>
#include <utility>

namespace unwindfs {

// A Range has `start` and `end`, and `From(start)`, which gives its part from there on.
template <typename Range>
class RangeMap {
 public:
  using Position = decltype(Range::start);

  size_t size() const { return SizeOf(root_); }
  bool empty() const { return root_ == nullptr; }

  // These give null if there is none. A result lasts as long as any copy that holds the range.
  const Range* Find(Position position) const {
    const Node* node = root_.get();
    while (node != nullptr && (position < node->range.start || position >= node->range.end)) {
      node = (position < node->range.start ? node->left : node->right).get();
    }
    return node != nullptr ? &node->range : nullptr;
  }
  const Range* FirstEndingAfter(Position position) const {
    const Range* found = nullptr;
    for (const Node* node = root_.get(); node != nullptr;) {
      if (node->range.end > position) found = &node->range;
      node = (node->range.end > position ? node->left : node->right).get();
    }
    return found;
  }
  const Range* Last() const {
    const Node* node = root_.get();
    while (node != nullptr && node->right != nullptr) node = node->right.get();
    return node != nullptr ? &node->range : nullptr;
  }

  bool Overlaps(Position start, Position end) const {
    const Range* first = FirstEndingAfter(start);
    return first != nullptr && first->start < end;
  }

  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (const Range* range = FirstEndingAfter({}); range; range = FirstEndingAfter(range->end)) {
      visit(*range);
    }
  }

  // Like mmap and munmap, these replace, trim or split what is in the way.
  void Map(const Range& range) {
    if (range.start >= range.end) return;
    Unmap(range.start, range.end);
    root_ = Insert(root_, range);
  }
  void Unmap(Position start, Position end) {
    if (start >= end || !Overlaps(start, end)) return;
    const RangeMap before = *this;
    auto [low, rest] = Split(root_, [start](const Range& range) { return range.end <= start; });
    root_ = Join(low, Split(rest, [end](const Range& range) { return range.start < end; }).second);
    if (const Range* first = before.Find(start); first != nullptr && first->start < start) {
      Range head = *first;
      head.end = start;
      root_ = Insert(root_, head);
    }
    if (const Range* last = before.Find(end); last != nullptr && last->start < end) {
      root_ = Insert(root_, last->From(end));
    }
  }

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;
  struct Node {
    Range range;
    Tree left;
    Tree right;
    size_t size = 0;
  };

  static size_t SizeOf(const Tree& tree) { return tree != nullptr ? tree->size : 0; }

  // The hash has a new seed in each run, so no input can choose addresses that make the tree deep.
  static bool IsAbove(const Range& a, const Range& b) {
    const auto priority = [](const Range& range) {
      return absl::HashOf(absl::HashOf(range.start), range.start);
    };
    return priority(a) > priority(b);
  }

  static Tree Make(const Range& range, Tree left, Tree right) {
    const size_t size = 1 + SizeOf(left) + SizeOf(right);
    return std::make_shared<const Node>(Node{range, std::move(left), std::move(right), size});
  }

  // Into the ranges for which `is_low` holds, which must come first, and the others.
  template <typename IsLow>
  static std::pair<Tree, Tree> Split(const Tree& tree, const IsLow& is_low) {
    if (tree == nullptr) return {};
    if (is_low(tree->range)) {
      auto [low, high] = Split(tree->right, is_low);
      return {high ? Make(tree->range, tree->left, std::move(low)) : tree, std::move(high)};
    }
    auto [low, high] = Split(tree->left, is_low);
    Tree upper = low ? Make(tree->range, std::move(high), tree->right) : tree;
    return {std::move(low), std::move(upper)};
  }

  static Tree Join(const Tree& low, const Tree& high) {
    if (low == nullptr || high == nullptr) return low != nullptr ? low : high;
    if (IsAbove(low->range, high->range))
      return Make(low->range, low->left, Join(low->right, high));
    return Make(high->range, Join(low, high->left), high->right);
  }

  // Nothing may be in the way.
  static Tree Insert(const Tree& tree, const Range& range) {
    if (tree == nullptr || IsAbove(range, tree->range)) {
      auto [low, high] = Split(tree, [&](const Range& other) { return other.start < range.start; });
      return Make(range, std::move(low), std::move(high));
    }
    if (range.start < tree->range.start) {
      return Make(tree->range, Insert(tree->left, range), tree->right);
    }
    return Make(tree->range, tree->left, Insert(tree->right, range));
  }

  Tree root_;
};

}  // namespace unwindfs
