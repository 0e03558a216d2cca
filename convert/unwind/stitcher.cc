#include "convert/unwind/stitcher.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace unwindfs::unwind {
namespace {

// Roughly what these take. They are not `sizeof`, which would let a view depend on the build.
constexpr uint64_t kHeldBytesPerChain = 64;
constexpr uint64_t kHeldBytesPerFrame = 8;
constexpr size_t kNodesPerLife = 16;
constexpr size_t kMostInferredFrames = perf::kMaxRecordSize / 8;

}  // namespace

bool Stitcher::Add(const SampledChain& chain, const process::Snapshot& code) {
  Waiting waiting{.life = LifeOf(chain, code)};
  Life& life = *waiting.life;
  const size_t known = life.graph.size();
  waiting.chain = life.graph.Add(chain.frames, chain.slots, chain.stack_pointer, chain.stop, path_);
  nodes_ += life.graph.size() - known;
  Advance(kHeldBytesPerChain + chain.frames.size() * kHeldBytesPerFrame);

  const bool is_cut = chain.stop == Stop::kStackCopyExhausted && !chain.is_anchor;
  if (is_cut) {
    if (life.cut_bytes > 0) life.earlier_cut_bytes = life.cut_bytes;
    life.cut_bytes = chain.copy_bytes;
    waiting.last = path_.back();
    waiting.code = code;
  }
  PlanTrial(chain, waiting);
  if (is_cut || waiting.trial_size > 0) {
    waiting.due = position_ + limits_.lookahead_bytes;
    waiting_.push_back(std::move(waiting));
  }
  return is_cut;
}

const std::shared_ptr<Stitcher::Life>& Stitcher::LifeOf(const SampledChain& chain,
                                                        const process::Snapshot& code) {
  if (nodes_ > limits_.nodes) {
    lives_.clear();
    generations_.EndAll();
    nodes_ = 0;
  }
  const uint64_t generation = generations_.Of(chain.pid, code);
  if (const auto found = lives_.find(chain.tid); found != lives_.end()) {
    if (found->second->generation == generation) return found->second;
    EndThread(chain.tid);
  }
  nodes_ += kNodesPerLife;
  std::shared_ptr<Life>& life = lives_[chain.tid] = std::make_shared<Life>();
  life->generation = generation;
  return life;
}

void Stitcher::Apply(const perf::Sideband& record) {
  if (const auto* mmap = std::get_if<perf::Mmap>(&record)) {
    generations_.Apply(*mmap);
  } else if (const auto* task = std::get_if<perf::Task>(&record)) {
    EndThread(task->tid);
    if (task->tid == task->pid) generations_.EndProcess(task->pid);
  } else if (const auto* comm = std::get_if<perf::Comm>(&record); comm != nullptr && comm->exec()) {
    generations_.EndProcess(comm->pid);
  }
}

void Stitcher::EndThread(uint32_t tid) {
  const auto found = lives_.find(tid);
  if (found == lives_.end()) return;
  nodes_ -= kNodesPerLife + found->second->graph.size();
  lives_.erase(found);
}

bool Stitcher::Next(Continuation& next) {
  while (!waiting_.empty() && waiting_.front().due <= position_) {
    Waiting waiting = std::move(waiting_.front());
    waiting_.pop_front();
    if (waiting.trial_size > 0) RunTrial(waiting);
    if (waiting.last == CallerGraph::kNone) continue;
    Continue(std::move(waiting), next);
    return true;
  }
  return false;
}

void Stitcher::Continue(Waiting waiting, Continuation& out) {
  const CallerGraph& graph = waiting.life->graph;
  out.code = std::move(waiting.code);
  out.stop = Stop::kStackCopyExhausted;
  out.frames.clear();
  out.files.clear();
  const process::Mapping* mapping = nullptr;
  size_t firm_frames = SIZE_MAX;
  for (NodeId node = waiting.last;;) {
    const CallerGraph::Step step = graph.CallerOf(node, waiting.chain);
    node = step.to;
    if (node == CallerGraph::kNone) break;
    if (step.is_weak) firm_frames = std::min(firm_frames, out.frames.size());
    if (CallerGraph::IsEnd(node) || out.frames.size() == kMostInferredFrames) {
      // A frame that outgrew its copy has a caller, whatever another chain found at that address.
      if (out.frames.empty()) break;
      out.stop = CallerGraph::IsEnd(node) ? CallerGraph::StopOf(node) : Stop::kRecordFull;
      break;
    }
    // A later chain may run through a library that was not loaded yet.
    const RuntimeAddr frame = graph.AddressOf(node);
    if (mapping == nullptr || !mapping->Contains(frame)) {
      mapping = out.code->Find(frame);
      if (mapping == nullptr) break;
      out.files.push_back({out.frames.size(), mapping->file});
    }
    out.frames.push_back(frame);
  }
  // A weak step that leads to no end is often wrong, and gains no root.
  if (out.stop == Stop::kStackCopyExhausted && firm_frames < out.frames.size()) {
    out.frames.resize(firm_frames);
    std::erase_if(out.files, [=](const auto& run) { return run.first_frame >= firm_frames; });
  }
}

// A thread has trials only once one of its chains was cut, since the estimate is about those.
void Stitcher::PlanTrial(const SampledChain& chain, Waiting& waiting) {
  const uint32_t usual = std::min(waiting.life->cut_bytes, waiting.life->earlier_cut_bytes);
  const auto frames_within = [&chain](uint32_t bytes) {
    const auto past =
        std::ranges::find_if(chain.slots, [bytes](uint16_t at) { return at >= bytes; });
    return static_cast<uint32_t>(past - chain.slots.begin());
  };
  waiting.is_far_trial = chain.slots.back() >= usual;
  const uint32_t cut = waiting.is_far_trial ? usual : usual / 2;
  if (chain.slots.front() >= cut || chain.slots.back() < cut) return;
  const uint32_t kept = frames_within(cut);
  waiting.trial_size = path_.size() - kept + 1;
  waiting.near_size =
      waiting.is_far_trial ? frames_within(cut + usual / 2) - kept + 1 : waiting.trial_size;
  trial_nodes_.insert(trial_nodes_.end(), path_.begin() + kept - 1, path_.end());
}

void Stitcher::RunTrial(const Waiting& waiting) {
  const CallerGraph& graph = waiting.life->graph;
  auto known = trial_nodes_.begin();
  uint32_t right = 0;
  uint32_t firm_frames = UINT32_MAX;
  bool is_wrong = false;
  NodeId last = *known;
  for (; right + 1 < waiting.trial_size; ++right) {
    const NodeId node = *known;
    const NodeId own = *++known;
    const CallerGraph::Step step = graph.CallerByOthers(node, waiting.chain, own);
    last = step.to;
    if (step.is_weak) firm_frames = std::min(firm_frames, right);
    if (last == own) continue;
    is_wrong = last != CallerGraph::kNone;
    break;
  }
  // As in Continue, weak steps stand only on the way to an end.
  const bool depends_on_weak = firm_frames == 0 || (is_wrong && firm_frames <= right);
  if (depends_on_weak && !graph.LeadsToEnd(last, waiting.chain)) {
    right = firm_frames;
    is_wrong = false;
  }
  trial_nodes_.erase(trial_nodes_.begin(), trial_nodes_.begin() + waiting.trial_size);
  if (right == 0 && !is_wrong) return;
  ++trials_.count;
  if (waiting.is_far_trial) ++trials_.far_count;
  if (is_wrong) ++(right + 1 < waiting.near_size ? trials_.wrong_near : trials_.wrong_far);
}

}  // namespace unwindfs::unwind
