#include "convert/unwind/caller_graph.h"

#include <algorithm>
#include <utility>

namespace unwindfs::unwind {
namespace {

// A cut chain is continued for as long as all chains that had the same address in the same slot
// agree on its caller, and are enough to go by. Many witnesses from both before and after it always
// are. Fewer must be near it: each visit vouches for a distance, which is longer for an address
// that has had one caller in all its slots, and none for a fickle one. A slot is disputed from the
// first chain that shows a second caller there. That chain is its last revisit, and the others are
// the visits between its first and that one. A step by an address with several callers is weak, and
// stands only if the chain then comes to an end. A lone visit that can be dated vouches only as far
// as its first and last witness are apart. A thread with few disputes needs less: in a calm one,
// any visit but such a lone one makes a weak step, as do two visits of a fickle address unless most
// revisits were disputes; in a steady one, any witness makes a full step unless the address is
// fickle.
//
// These are fitted to the benchmark's gcc and clang. Distances are in chains of the thread.
//
// A witness that comes later than this after the one before it begins another visit.
constexpr uint32_t kVisitGap = 32;
// An address is fickle if more than one revisit in this many found another caller.
constexpr uint64_t kRevisitsPerDispute = 16;
// A thread is steady, or at least calm, if less than one node in this many is disputed.
constexpr uint64_t kNodesPerDisputeIfSteady = 200;
constexpr uint64_t kNodesPerDisputeIfCalm = 50;
// A visit with this many witnesses shows when its call began and ended.
constexpr uint32_t kWitnessesToDate = 8;
// An address that had one caller in this many slots, and another in one, is in a recursion.
constexpr uint32_t kSlotsOfRecursion = 8;
// How far one visit vouches for an edge: for an address that has only ever had one caller, for any
// other, and what each revisit adds to either.
constexpr uint64_t kReachOfOnlyCaller = 50;
constexpr uint64_t kReachOfOneOfSeveral = 4;
constexpr uint64_t kReachPerRevisit = 4;
// By then a stack is as likely to have changed as at any greater distance.
constexpr uint64_t kFar = 200;

// Whether any chain that gets to the same frame would stop there too.
bool IsStopOfFrame(Stop stop) {
  return stop == Stop::kReachedRoot || stop == Stop::kNoBinary || stop == Stop::kNoUnwindInfo;
}

}  // namespace

bool CallerGraph::Site::HasOneCaller() const {
  const auto [fewer, more] = std::minmax(to_first, to_others);
  return fewer == 0 || (fewer == 1 && more >= kSlotsOfRecursion && disputes == 0);
}

CallerGraph::ChainId CallerGraph::Add(std::span<const RuntimeAddr> frames,
                                      std::span<const uint16_t> slots, uint64_t stack_pointer,
                                      Stop stop, std::vector<NodeId>& path) {
  const ChainId chain = chains_++;
  path.resize(frames.size());
  const auto frame_at = [&](size_t i) { return Frame{frames[i], stack_pointer + slots[i]}; };
  NodeId node = kNone;
  for (size_t i = 0; i < frames.size();) {
    const NodeId callee = std::exchange(node, Intern(frame_at(i)));
    if (callee != kNone && nodes_[callee].slot < nodes_[node].slot) Link(callee, node, chain);
    path[i++] = node;
    // Most frames follow the edge that is already there.
    Node* const nodes = nodes_.data();
    for (; i < frames.size(); ++i) {
      const NodeId usual = nodes[node].edge.to;
      if (IsEnd(usual) || frame_at(i) != nodes[usual]) break;
      Confirm(nodes[node], chain);
      path[i] = node = usual;
    }
  }
  if (node != kNone && IsStopOfFrame(stop)) {
    Link(node, kFirstEnd + static_cast<NodeId>(stop), chain);
  }
  return chain;
}

CallerGraph::NodeId CallerGraph::Intern(Frame frame) {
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

inline void CallerGraph::Confirm(Node& callee, ChainId chain) {
  Edge& edge = callee.edge;
  if (chain - edge.last > kVisitGap) {
    ++edge.visits;  // Also of a disputed edge, for the dissenter's trial.
    if (callee.rival.to == kNone) ++sites_[callee.site].revisits;
  }
  ++edge.witnesses;
  edge.last = chain;
}

void CallerGraph::Link(NodeId node, NodeId caller, ChainId chain) {
  Node& callee = nodes_[node];
  if (callee.edge.to == caller) return Confirm(callee, chain);
  Site& site = sites_[callee.site];
  if (site.first_caller == kNone) site.first_caller = SiteOf(caller);
  ++site.EdgesTo(SiteOf(caller));
  const Rival witness{caller, chain};
  if (callee.edge.to == kNone) {
    callee.edge = witness.AsEdge();
  } else if (callee.rival.to == kNone) {
    callee.rival = witness;
    ++site.revisits;
    ++site.disputes;
    ++disputes_;
  } else if (callee.rival.to == caller && callee.edge.witnesses == 1) {
    const Rival outvoted{callee.edge.to, callee.edge.first};
    callee.edge = std::exchange(callee.rival, outvoted).AsEdge();
    Confirm(callee, chain);
  } else {
    callee.rival.to = kSeveral;
  }
}

bool CallerGraph::LeadsToEnd(NodeId node, ChainId chain) const {
  while (!IsEnd(node)) {
    const Node& callee = nodes_[node];
    const bool is_disputed = callee.rival.to != kNone;
    const NodeId own = callee.rival.witness == chain ? callee.rival.to : callee.edge.to;
    const bool is_party = callee.rival.witness == chain || callee.edge.first == chain;
    node = (is_disputed && is_party ? LeaveOut(callee, chain, own) : CallerOf(node, chain)).to;
  }
  return node != kNone;
}

CallerGraph::Step CallerGraph::LeaveOut(const Node& callee, ChainId chain, NodeId own) const {
  Edge edge = callee.edge;
  Site site = sites_[callee.site];
  uint32_t disputes = disputes_;
  if (callee.rival.to == kNone) {
    if (edge.to != own || --edge.witnesses == 0) return {};
    // An edge does not list its witnesses, so among three or more the chain's own visit stays. That
    // admits a few more trials that succeed, and hides none that fails.
    edge.visits = std::min(edge.visits, edge.witnesses);
    if (edge.witnesses == 1) edge.first = edge.last = edge.first == chain ? edge.last : edge.first;
  } else {
    if (callee.rival.to == kSeveral) return {};
    if (own != callee.rival.to) {
      if (own != edge.to || edge.witnesses > 1) return {};
      edge = callee.rival.AsEdge();
    }
    // A chain that is the only one to disagree must not be warned by its own dissent.
    // Visits after the dissent would have been revisits. Those before it now count twice, which
    // can only add failures.
    site.revisits += edge.visits - 1;
    --site.revisits;
    --site.disputes;
    --disputes;
    --site.EdgesTo(SiteOf(own));
  }
  return IsWellKnown(edge, chain) ? Step{edge.to} : Weigh(edge, site, disputes, chain);
}

CallerGraph::Step CallerGraph::Weigh(const Edge& edge, const Site& site, uint32_t disputes,
                                     ChainId chain) const {
  if (edge.witnesses == 0) return {};
  const bool is_calm = disputes * kNodesPerDisputeIfCalm < nodes_.size();
  const Step if_calm = is_calm ? Step{.to = edge.to, .is_weak = true} : Step{};
  const bool is_fickle = site.disputes * kRevisitsPerDispute > site.revisits;
  const bool is_mostly_disputed = site.disputes > site.revisits / 2;
  if (is_fickle) return edge.visits > 1 && !is_mostly_disputed ? if_calm : Step{};
  if (disputes * kNodesPerDisputeIfSteady < nodes_.size()) return {edge.to};
  const uint64_t span = edge.last - edge.first;
  uint64_t distance = 0;
  if (chain < edge.first || chain > edge.last) {
    distance = chain < edge.first ? edge.first - chain : chain - edge.last;
    const bool is_dated =
        edge.visits == 1 && edge.witnesses >= kWitnessesToDate && chains_ - edge.last > kVisitGap;
    if (is_dated && distance * (edge.witnesses - 1) > span) return {};
  } else {
    // The nearest witness is a quarter of their spacing away on average.
    distance = span / edge.witnesses / 4;
  }
  const uint64_t reach = (site.HasOneCaller() ? kReachOfOnlyCaller : kReachOfOneOfSeveral) +
                         kReachPerRevisit * site.revisits;
  if (std::min(distance, kFar) > std::min(reach, kFar) * edge.visits) return if_calm;
  return {.to = edge.to, .is_weak = !site.HasOneCaller()};
}

}  // namespace unwindfs::unwind
