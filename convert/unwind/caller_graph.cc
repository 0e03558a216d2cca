#include "convert/unwind/caller_graph.h"

namespace unwindfs::unwind {
namespace {

// How many witnesses an edge needs when its return address has other callers, in other slots.
constexpr uint32_t kWitnessesIfShared = 2;

// Whether any chain that gets to the same frame would stop there too.
bool IsStopOfFrame(Stop stop) {
  return stop == Stop::kReachedRoot || stop == Stop::kNoBinary || stop == Stop::kNoUnwindInfo;
}

}  // namespace

const CallerGraph::Edge* CallerGraph::Edges::Witness(uint32_t to, ChainId chain) {
  for (Edge& edge : kept) {
    if (edge.witnesses == 0) edge = {.to = to, .first = chain};
    if (edge.to != to) continue;
    ++edge.witnesses;
    edge.last = chain;
    return &edge;
  }
  has_more = true;
  return nullptr;
}

CallerGraph::ChainId CallerGraph::Add(std::span<const RuntimeAddr> frames,
                                      std::span<const uint16_t> slots, uint64_t stack_pointer,
                                      Stop stop, std::vector<NodeId>& path) {
  const ChainId chain = chains_++;
  path.resize(frames.size());
  NodeId callee = kNone;
  for (size_t i = 0; i < frames.size(); ++i) {
    const NodeId node = Intern(frames[i], stack_pointer + slots[i], callee);
    if (callee != kNone && nodes_[callee].slot < nodes_[node].slot) Link(callee, node, chain);
    path[i] = callee = node;
  }
  if (callee != kNone && IsStopOfFrame(stop)) {
    Link(callee, kFirstEnd + static_cast<NodeId>(stop), chain);
  }
  return chain;
}

CallerGraph::NodeId CallerGraph::Intern(RuntimeAddr address, uint64_t slot, NodeId callee) {
  // Most frames follow an edge that is there already, which saves hashing.
  if (callee != kNone) {
    for (const Edge& edge : nodes_[callee].callers.kept) {
      if (!IsEnd(edge.to) && nodes_[edge.to].address == address && nodes_[edge.to].slot == slot) {
        return edge.to;
      }
    }
  }
  const auto [node, is_new] = node_ids_.try_emplace({address, slot}, nodes_.size());
  if (is_new) {
    const auto [site, is_new_site] = site_ids_.try_emplace(address, sites_.size());
    if (is_new_site) sites_.emplace_back();
    nodes_.push_back({.address = address, .slot = slot, .site = site->second});
  }
  return node->second;
}

void CallerGraph::Link(NodeId node, NodeId caller, ChainId chain) {
  Node& callee = nodes_[node];
  const Edge* edge = callee.callers.Witness(caller, chain);
  if (edge == nullptr || edge->witnesses > 1) return;
  Site& site = sites_[callee.site];
  if (edge == &callee.callers.kept[1]) ++site.disputed_nodes;
  if (SiteOf(caller) != callee.site) site.callers.Witness(SiteOf(caller), chain);
}

bool CallerGraph::Suffices(const Node& callee, const Edge& edge, NodeId own) const {
  // A chain that is the only one to disagree must not be warned by its own dissent.
  const bool dissents = own != kNone && own != edge.to;
  const Site& site = sites_[callee.site];
  if (site.disputed_nodes > (dissents ? 1 : 0)) return false;
  const bool has_one_caller = site.callers.kept[0].witnesses == 0 ||
                              site.callers.Sole(dissents ? SiteOf(own) : kNone) != nullptr;
  return has_one_caller || edge.WitnessesBut(own) >= kWitnessesIfShared;
}

}  // namespace unwindfs::unwind
