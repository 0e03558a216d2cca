// What the chains of one thread say about who calls whom, and where on the stack.
//
// A node is a return address in one stack slot. An edge leads to the frame that followed it in some
// chain, which is a witness of that edge. Slots rise along every edge, so there are no cycles.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <array>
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

  // What follows `node` in `chain`, or kNone unless the evidence is good enough. If the chain is
  // itself a witness, `own` is the caller that it showed, and the answer is that of the others.
  NodeId CallerOf(NodeId node, ChainId chain, NodeId own = kNone) const {
    const Edge* edge = nodes_[node].callers.Sole(own);
    if (edge == nullptr) return kNone;
    const bool is_well_known =
        edge->WitnessesBut(own) >= kManyWitnesses && edge->first < chain && chain < edge->last;
    return is_well_known || Suffices(nodes_[node], *edge, chain, own) ? edge->to : kNone;
  }

  RuntimeAddr AddressOf(NodeId node) const { return nodes_[node].address; }
  size_t size() const { return nodes_.size(); }

 private:
  static constexpr NodeId kFirstEnd = UINT32_MAX - 256;
  // This many, from both before and after a chain, outweigh whatever was seen in other slots.
  static constexpr uint32_t kManyWitnesses = 8;

  struct Edge {
    uint32_t to = kNone;
    uint32_t witnesses = 0;
    ChainId first = 0;
    ChainId last = 0;

    uint32_t WitnessesBut(uint32_t own) const { return witnesses - (to == own && witnesses > 0); }
  };
  // Two edges are enough to tell whether the others agree when any one witness is left out.
  struct Edges {
    std::array<Edge, 2> kept;
    bool has_more = false;

    // Returns the edge if it is kept.
    const Edge* Witness(uint32_t to, ChainId chain);
    // The only edge once a witness of `own` is left out. Null if there are none or several.
    const Edge* Sole(uint32_t own) const {
      const bool first_stands = kept[0].WitnessesBut(own) > 0;
      if (has_more || first_stands == (kept[1].WitnessesBut(own) > 0)) return nullptr;
      return &kept[first_stands ? 0 : 1];
    }
  };
  struct Frame {
    RuntimeAddr address{};
    uint64_t slot = 0;

    bool operator==(const Frame&) const = default;
  };
  struct Node : Frame {
    uint32_t site = 0;
    Edges callers;
  };
  // A return address in any slot.
  struct Site {
    uint32_t called_nodes = 0;    // Those with a caller.
    uint32_t disputed_nodes = 0;  // Those with more than one.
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

  NodeId Intern(Frame frame, NodeId callee);
  void Link(NodeId node, NodeId caller, ChainId chain);
  // Whether a node's only edge can be trusted, given what its address did in other slots. Most
  // wrong frames would come from functions that were seen to have two callers in one slot.
  bool Suffices(const Node& callee, const Edge& edge, ChainId chain, NodeId own) const;

  std::vector<Node> nodes_;
  std::vector<Site> sites_;
  absl::flat_hash_set<Entry, ByFrame, ByFrame> node_ids_{0, ByFrame{&nodes_}, ByFrame{&nodes_}};
  absl::flat_hash_map<RuntimeAddr, uint32_t> site_ids_;
  std::vector<NodeId> last_path_;
  ChainId chains_ = 0;
};

}  // namespace unwindfs::unwind
