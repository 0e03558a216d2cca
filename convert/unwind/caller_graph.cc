#include "convert/unwind/caller_graph.h"

#include <algorithm>

namespace unwindfs::unwind {
namespace {

// An address that had two callers in more than one slot of this many needs many witnesses. With
// fewer disputes than that it needs two, or one that is this few chains away. Without these rules,
// the benchmark's clang has five to ten times the errors, and 2% more reach a root.
constexpr uint32_t kSlotsPerDispute = 20;
constexpr uint32_t kNearbyChains = 8;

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
  // A chain shares most frames with the one before it. To look there first lets the processor fetch
  // ahead what the others need, which following edges does not.
  auto earlier = last_path_.begin();
  for (size_t i = 0; i < frames.size(); ++i) {
    const Frame frame{frames[i], stack_pointer + slots[i]};
    while (earlier != last_path_.end() && nodes_[*earlier].slot < frame.slot) ++earlier;
    path[i] = earlier != last_path_.end() && frame == nodes_[*earlier] ? *earlier++ : kNone;
    if (path[i] != kNone) continue;
    node_ids_.prefetch(Wanted(frame));
    site_ids_.prefetch(frame.address);
  }
  NodeId callee = kNone;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Frame frame{frames[i], stack_pointer + slots[i]};
    const NodeId node = path[i] != kNone ? path[i] : Intern(frame, callee);
    if (callee != kNone) {
      if (Edge& usual = nodes_[callee].callers.kept[0]; usual.to == node) {
        ++usual.witnesses;
        usual.last = chain;
      } else if (nodes_[callee].slot < frame.slot) {
        Link(callee, node, chain);
      }
    }
    path[i] = callee = node;
  }
  last_path_ = path;
  if (callee != kNone && IsStopOfFrame(stop)) {
    Link(callee, kFirstEnd + static_cast<NodeId>(stop), chain);
  }
  return chain;
}

CallerGraph::NodeId CallerGraph::Intern(Frame frame, NodeId callee) {
  if (callee != kNone) {
    const NodeId usual = nodes_[callee].callers.kept[0].to;
    if (!IsEnd(usual) && frame == nodes_[usual]) return usual;
  }
  const Wanted wanted(frame);
  const auto entry = node_ids_.lazy_emplace(wanted, [&](const auto& construct) {
    const auto [site, is_new_site] = site_ids_.try_emplace(frame.address, sites_.size());
    if (is_new_site) sites_.emplace_back();
    // Room costs nothing until it is touched, and each copy to a larger vector touches as much
    // again.
    if (nodes_.size() == nodes_.capacity()) nodes_.reserve(std::max<size_t>(16, 4 * nodes_.size()));
    nodes_.push_back({frame, site->second});
    construct(Entry{wanted.hash, static_cast<NodeId>(nodes_.size() - 1)});
  });
  return entry->node;
}

void CallerGraph::Link(NodeId node, NodeId caller, ChainId chain) {
  Node& callee = nodes_[node];
  const Edge* edge = callee.callers.Witness(caller, chain);
  if (edge == nullptr || edge->witnesses > 1) return;
  Site& site = sites_[callee.site];
  ++(edge == &callee.callers.kept[0] ? site.called_nodes : site.disputed_nodes);
}

bool CallerGraph::Suffices(const Node& callee, const Edge& edge, ChainId chain, NodeId own) const {
  const Site& site = sites_[callee.site];
  // A chain that is the only one to disagree must not be warned by its own dissent.
  const bool dissents = own != kNone && own != edge.to && site.disputed_nodes > 0;
  const uint32_t disputes = site.disputed_nodes - (dissents ? 1 : 0);
  if (disputes == 0) return true;
  if (disputes * kSlotsPerDispute > site.called_nodes) return false;
  if (edge.WitnessesBut(own) > 1) return true;
  const ChainId witness = edge.first == chain ? edge.last : edge.first;
  return std::max(witness, chain) - std::min(witness, chain) <= kNearbyChains;
}

}  // namespace unwindfs::unwind
