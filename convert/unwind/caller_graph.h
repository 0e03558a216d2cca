// What the chains of one thread say about who calls whom, and where on the stack.
//
// A node is a return address in one stack slot. An edge leads to the frame that followed it in some
// chain, which is a witness of that edge. Slots rise along every edge, so there are no cycles.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <cstdint>
#include <span>
#include <vector>

#include "convert/base/address.h"
#include "convert/base/stop.h"

namespace unwindfs::unwind {

class CallerGraph {
 public:
  // The number of a node, or an end: a Stop in place of a caller.
  using NodeId = uint32_t;
  using ChainId = uint32_t;  // Chains are numbered in order of time.
  static constexpr NodeId kNone = UINT32_MAX;

  CallerGraph() = default;
  CallerGraph(const CallerGraph&) = delete;
  CallerGraph& operator=(const CallerGraph&) = delete;

  static bool IsEnd(NodeId id) { return id >= kFirstEnd; }
  static Stop StopOf(NodeId end) { return static_cast<Stop>(end - kFirstEnd); }

  // Frame i was saved at `stack_pointer + slots[i]`. Replaces `path` with the frames' nodes.
  ChainId Add(std::span<const RuntimeAddr> frames, std::span<const uint16_t> slots,
              uint64_t stack_pointer, Stop stop, std::vector<NodeId>& path);

  struct Step {
    NodeId to = kNone;  // Unless the evidence is good enough.
    // The caller is not well known here, and the address has others or its witnesses are far off.
    bool is_weak = false;
  };

  // What follows `node` in `chain`.
  Step CallerOf(NodeId node, ChainId chain) const {
    const Node& callee = nodes_[node];
    if (callee.rival.to != kNone) return {};
    if (IsWellKnown(callee.edge, chain)) return {callee.edge.to};
    return Weigh(callee.edge, sites_[callee.site], disputes_, chain);
  }
  // Likewise from all chains but `chain`, in which `own` followed the node.
  Step CallerByOthers(NodeId node, ChainId chain, NodeId own) const {
    const Node& callee = nodes_[node];
    const bool can_spare_one = callee.rival.to == kNone && callee.edge.witnesses > kManyWitnesses;
    if (can_spare_one && IsWellKnown(callee.edge, chain)) return {callee.edge.to};
    return LeaveOut(callee, chain, own);
  }

  // Whether the steps from `node`, which may be an end or kNone, come to an end. Disputes that
  // `chain` alone has caused do not stop them.
  bool LeadsToEnd(NodeId node, ChainId chain) const;

  RuntimeAddr AddressOf(NodeId node) const { return nodes_[node].address; }
  size_t size() const { return nodes_.size(); }

 private:
  static constexpr NodeId kFirstEnd = UINT32_MAX - 256;
  static constexpr NodeId kSeveral = kNone - 1;
  // This many, from both before and after a chain, outweigh whatever was seen in other slots.
  static constexpr uint32_t kManyWitnesses = 16;

  // Witnesses that are close in time have mostly seen one and the same call, and are one visit.
  struct Edge {
    NodeId to = kNone;
    uint32_t witnesses = 0;
    uint32_t visits = 0;
    ChainId first = 0;
    ChainId last = 0;
  };
  // The one witness that disagrees with the others. If no single one does, `to` is kSeveral.
  struct Rival {
    NodeId to = kNone;
    ChainId witness = 0;

    Edge AsEdge() const { return {to, 1, 1, witness, witness}; }
  };
  struct Frame {
    RuntimeAddr address{};
    uint64_t slot = 0;

    bool operator==(const Frame&) const = default;
  };
  struct Node : Frame {
    uint32_t site = 0;
    Edge edge;
    Rival rival;
  };
  // A return address in any slot, and how well the first caller that its nodes showed held up.
  struct Site {
    uint32_t revisits = 0;
    uint32_t disputes = 0;  // Revisits that found another caller.
    // The site, or the end, of its first caller, and how many edges led there and elsewhere.
    uint32_t first_caller = kNone;
    uint32_t to_first = 0;
    uint32_t to_others = 0;

    uint32_t& EdgesTo(uint32_t caller) { return caller == first_caller ? to_first : to_others; }
    // Not counting the one way into a recursion.
    bool HasOneCaller() const;
  };

  // The set holds no more of a frame than this: touching fresh memory is most of what a large graph
  // costs. With the hash at hand, it grows without looking at the nodes.
  struct Entry {
    uint32_t hash = 0;
    NodeId node = 0;
  };
  struct Wanted {
    uint32_t hash = 0;
    Frame frame;

    explicit Wanted(Frame of) : hash(absl::HashOf(of.address, of.slot)), frame(of) {}
  };
  struct ByFrame {
    using is_transparent = void;

    const std::vector<Node>* nodes;

    const Frame& Of(const Entry& entry) const { return (*nodes)[entry.node]; }
    const Frame& Of(const Wanted& wanted) const { return wanted.frame; }
    size_t operator()(const auto& key) const { return key.hash; }
    bool operator()(const auto& a, const auto& b) const {
      return a.hash == b.hash && Of(a) == Of(b);
    }
  };

  uint32_t SiteOf(NodeId id) const { return IsEnd(id) ? id : nodes_[id].site; }
  NodeId Intern(Frame frame);
  void Link(NodeId node, NodeId caller, ChainId chain);
  void Confirm(Node& callee, ChainId chain);
  Step LeaveOut(const Node& callee, ChainId chain, NodeId own) const;

  static bool IsWellKnown(const Edge& edge, ChainId chain) {
    return edge.witnesses >= kManyWitnesses && edge.first < chain && chain < edge.last;
  }
  // Whether to take an edge that is not well known, given what its address did in other slots, and
  // the disputes at all addresses.
  Step Weigh(const Edge& edge, const Site& site, uint32_t disputes, ChainId chain) const;

  std::vector<Node> nodes_;
  std::vector<Site> sites_;
  absl::flat_hash_set<Entry, ByFrame, ByFrame> node_ids_{0, ByFrame{&nodes_}, ByFrame{&nodes_}};
  absl::flat_hash_map<RuntimeAddr, uint32_t> site_ids_;
  ChainId chains_ = 0;
  uint32_t disputes_ = 0;
};

}  // namespace unwindfs::unwind
