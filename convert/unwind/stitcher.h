// Continues the chains that outgrew their stack copy, from other chains of the same thread.
//
// Chains come in order of time. A cut one waits until a fixed amount of input has followed it, so
// that later chains are evidence too. The result depends only on the sequence of calls, and memory
// is bounded by the limits. One thread at a time may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "convert/perfdata/sideband.h"
#include "convert/process/process_table.h"
#include "convert/unwind/caller_graph.h"
#include "convert/unwind/code_generations.h"
#include "convert/unwind/trial_counts.h"

namespace unwindfs::unwind {

struct SampledChain {
  uint32_t pid = 0;
  uint32_t tid = 0;
  // The outermost frames, innermost first, and their offsets in the copy: see frame_slots.h.
  std::span<const RuntimeAddr> frames;
  std::span<const uint16_t> slots;
  uint64_t stack_pointer = 0;
  uint32_t copy_bytes = 0;
  Stop stop = Stop::kReachedRoot;
  bool is_anchor = false;  // It is evidence, and is not continued.
};

struct Continuation {
  // The frames from this one up to the next such are in one file.
  struct FileRun {
    size_t first_frame = 0;
    const process::MappedFile* file = nullptr;
  };

  std::vector<RuntimeAddr> frames;  // Innermost first. There may be none.
  std::vector<FileRun> files;
  Stop stop = Stop::kReachedRoot;  // Of the longer chain.
  process::Snapshot code;          // The cut chain's. Every frame is in it.
};

struct StitchLimits {
  uint64_t lookahead_bytes = 16 << 20;  // As counted by Add and Advance.
  size_t nodes = 1 << 19;               // Of all threads. Past this, the evidence starts afresh.
};

class Stitcher {
 public:
  explicit Stitcher(StitchLimits limits = {}) : limits_(limits) {}

  // `chain` has frames, and `code` is what its process had mapped. True if the chain is cut: then
  // Next will give its continuation.
  bool Add(const SampledChain& chain, const process::Snapshot& code);
  // Follows forks, execs, exits and mappings, across which nothing is borrowed.
  void Apply(const perf::Sideband& record);
  // Counts input that the caller holds for as long as an earlier chain waits.
  void Advance(uint64_t bytes) { position_ += bytes; }
  void EndInput() { Advance(limits_.lookahead_bytes); }

  // Replaces `next` with the oldest cut chain's. False unless one has waited long enough.
  bool Next(Continuation& next);

  const TrialCounts& trials() const { return trials_; }
  size_t nodes() const { return nodes_; }

 private:
  using NodeId = CallerGraph::NodeId;

  // A thread, for as long as none of its code is replaced.
  struct Life {
    uint64_t generation = 0;
    CallerGraph graph;
    // The copies of its latest two cut chains. Trials imitate the smaller.
    uint32_t cut_bytes = 0;
    uint32_t earlier_cut_bytes = UINT32_MAX;
  };
  struct Waiting {
    uint64_t due = 0;
    std::shared_ptr<Life> life;
    process::Snapshot code;
    CallerGraph::ChainId chain = 0;
    NodeId last = CallerGraph::kNone;  // Unless it is only a trial.
    // The trial's part of `trial_nodes_`: the last frame before its cut, and those after it.
    uint32_t trial_size = 0;
    uint32_t near_size = 0;
    bool is_far_trial = false;
  };

  const std::shared_ptr<Life>& LifeOf(const SampledChain& chain, const process::Snapshot& code);
  void EndThread(uint32_t tid);
  void PlanTrial(const SampledChain& chain, Waiting& waiting);
  void RunTrial(const Waiting& waiting);
  static void Continue(Waiting waiting, Continuation& out);

  StitchLimits limits_;
  CodeGenerations generations_;
  absl::flat_hash_map<uint32_t, std::shared_ptr<Life>> lives_;  // By tid.
  size_t nodes_ = 0;                                            // Of those.
  uint64_t position_ = 0;
  std::deque<Waiting> waiting_;
  std::deque<NodeId> trial_nodes_;
  TrialCounts trials_;
  std::vector<NodeId> path_;
};

}  // namespace unwindfs::unwind
