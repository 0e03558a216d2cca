#include "convert/profile/stack_sums.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "convert/base/text.h"

namespace unwindfs::profile {
namespace {

constexpr uint32_t kNotSummed = UINT32_MAX;

// JIT code is one library, whatever its pid.
std::string LibraryName(const Module& module) {
  if (module.kind == process::FileKind::kAnonymous) return "[jit]";
  if (module.kind == process::FileKind::kKernelSymbol) return "[kernel.generated]";
  return module.is_unknown() ? "[unknown]" : EscapedText(BaseName(module.identity.path));
}

uint64_t Joined(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

}  // namespace

WeightSum WeightSum::Of(const Profile& profile, const StackTotals& stack) {
  const auto weight = static_cast<double>(stack.weight);
  double each = weight / static_cast<double>(std::max<uint64_t>(stack.samples, 1));
  // A wait is measured and not sampled, so it is no less sure than a sample in each millisecond.
  if (IsOffCpu(profile.StateOf(stack))) each = std::min(each, 1e6);
  return {stack.samples, stack.weight, weight * each};
}

bool CrossesSteps(const SampleSpan& span, int64_t step_ns) {
  return step_ns != 0 && (span.has_waits || StepStart(span.first_ns.value_or(0), step_ns) !=
                                                StepStart(span.last_ns, step_ns));
}

std::string FunctionNames::Of(std::string_view symbol) {
  constexpr size_t kMaxBytes = 32 << 20;
  const absl::string_view key(symbol.data(), symbol.size());
  std::unique_lock lock(mutex_);
  if (const auto known = names_.find(key); known != names_.end()) return known->second;
  lock.unlock();
  std::string name = FunctionName(symbol);
  lock.lock();
  bytes_ += symbol.size() + name.size() + 2 * sizeof(std::string);
  if (bytes_ > kMaxBytes) {
    names_.clear();
    bytes_ = 0;
  }
  names_.emplace(key, name);
  return name;
}

// Finds the builder's nodes and threads for the stacks of one profile.
class StackSumsBuilder::ProfileAdder {
 public:
  ProfileAdder(StackSumsBuilder& builder, const Profile& profile)
      : builder_(builder),
        profile_(profile),
        labeller_(profile, LabelDetail::kLines, NamelessCode::kByFunction, builder.strings_,
                  std::bind_front(&StackSumsBuilder::FunctionOf, &builder)),
        places_(profile.table.locations.size()),
        libraries_(profile.table.modules.size(), kNotSummed),
        threads_(profile.threads.size(), kNotSummed) {}

  StackSums::Entry EntryOf(const StackTotals& stack) {
    uint32_t node = 0;
    const std::span<const LocationId> locations = profile_.FramesOf(stack);
    for (auto at = locations.rbegin(); at != locations.rend(); ++at) {
      if (places_[*at].end == 0) Label(*at);
      const Place place = places_[*at];
      for (uint32_t index = place.begin; index < place.end; ++index) {
        node = builder_.ChildOf(node, frames_[index]);
      }
    }
    uint32_t& thread = threads_[stack.thread];
    if (thread == kNotSummed) thread = builder_.ThreadOf(profile_.threads[stack.thread]);
    return {.node = node, .thread = thread, .sum = WeightSum::Of(profile_, stack)};
  }

 private:
  // The part of `frames_` that a location has, outermost first.
  struct Place {
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  void Label(LocationId id) {
    using enum StackSums::Kind;
    const Location& location = profile_.table.locations[id];
    const Module& module = profile_.table.modules[location.module];
    uint32_t& library = libraries_[location.module];
    if (library == kNotSummed) library = builder_.strings_.Intern(LibraryName(module));
    StackSums::Kind kind = module.task_state != TaskState::kNone ? kTaskState
                           : location.names == nullptr           ? kNameless
                                                                 : kNamed;
    places_[id].begin = frames_.size();
    const LabelGroup labels = labeller_.Label(location);
    for (auto label = labels.rbegin(); label != labels.rend(); ++label) {
      frames_.push_back(builder_.FrameOf(
          {label->function, label->file, label->line, library, std::exchange(kind, kInlined)}));
    }
    places_[id].end = frames_.size();
  }

  StackSumsBuilder& builder_;
  const Profile& profile_;
  FrameLabeller labeller_;
  std::vector<Place> places_;  // By location.
  std::vector<uint32_t> frames_;
  std::vector<uint32_t> libraries_;  // By module.
  std::vector<uint32_t> threads_;
};

void StackSumsBuilder::Add(const Profile& profile, size_t event, const SampleTimes& times,
                           int64_t step_ns) {
  ProfileAdder adder(*this, profile);
  const bool crosses_steps = CrossesSteps(times.span(), step_ns);
  std::vector<StackSums::Entry> of_stacks(crosses_steps ? profile.stacks.size() : 0);
  for (size_t index = 0; index < profile.stacks.size(); ++index) {
    if (profile.stacks[index].event != event) continue;
    StackSums::Entry entry = adder.EntryOf(profile.stacks[index]);
    entry.time_ns = StepStart(times.last_ns(), step_ns);
    if (crosses_steps) {
      of_stacks[index] = entry;
    } else {
      AddEntry(entry);
    }
  }
  if (!crosses_steps) return;
  for (const SampleEntry& sample : profile.samples) {
    const StackTotals& stack = profile.stacks[sample.stack];
    if (stack.event != event) continue;
    StackSums::Entry entry = of_stacks[sample.stack];
    const double each =
        entry.sum.squares / static_cast<double>(std::max<uint64_t>(stack.weight, 1));
    const bool lasts = profile.metrics.uses_switch_records && IsOffCpu(profile.StateOf(stack));
    int64_t time_ns = sample.time_ns != 0 ? times.TimeOfDay(sample.time_ns) : times.last_ns();
    time_ns = std::max<int64_t>(time_ns, 0);
    entry.sum.samples = 1;
    for (uint64_t left = sample.weight; left > 0 || entry.sum.samples > 0; entry.sum.samples = 0) {
      entry.time_ns = StepStart(time_ns, step_ns);
      const bool has_next_step = lasts && entry.time_ns < INT64_MAX - step_ns;
      entry.sum.weight =
          has_next_step ? std::min<uint64_t>(left, entry.time_ns + step_ns - time_ns) : left;
      entry.sum.squares = each * static_cast<double>(entry.sum.weight);
      AddEntry(entry);
      left -= entry.sum.weight;
      if (has_next_step) time_ns = entry.time_ns + step_ns;
    }
  }
}

void StackSumsBuilder::Add(const StackSums& sums, int64_t step_ns) {
  std::vector<uint32_t> strings;
  strings.reserve(sums.strings.size());
  for (const std::string& text : sums.strings) strings.push_back(strings_.Intern(text));
  std::vector<uint32_t> frames;
  frames.reserve(sums.frames.size());
  for (const StackSums::Frame& frame : sums.frames) {
    frames.push_back(FrameOf({strings[frame.function], strings[frame.file], frame.line,
                              strings[frame.library], frame.kind}));
  }
  std::vector<uint32_t> threads;
  threads.reserve(sums.threads.size());
  for (const Thread& thread : sums.threads) threads.push_back(ThreadOf(thread));

  std::vector<uint32_t> path = {0};
  auto entry = sums.entries.begin();
  for (uint32_t index = 0; index < sums.nodes.size(); ++index) {
    const auto [frame, depth] = sums.nodes[index];
    if (depth >= path.size()) path.resize(depth + 1);
    if (depth > 0) path[depth] = ChildOf(path[depth - 1], frames[frame]);
    for (; entry != sums.entries.end() && entry->node == index; ++entry) {
      AddEntry(
          {path[depth], threads[entry->thread], StepStart(entry->time_ns, step_ns), entry->sum});
    }
  }
}

uint32_t StackSumsBuilder::FunctionOf(std::string_view symbol) {
  const auto [entry, is_new] =
      functions_.try_emplace(absl::string_view(symbol.data(), symbol.size()));
  if (is_new) entry->second = strings_.Intern(names_->Of(symbol));
  return entry->second;
}

uint32_t StackSumsBuilder::FrameOf(const StackSums::Frame& frame) {
  const auto [entry, is_new] = frames_.try_emplace(
      {Joined(frame.function, frame.file), Joined(frame.line, frame.library), frame.kind},
      sums_.frames.size());
  if (is_new) sums_.frames.push_back(frame);
  return entry->second;
}

uint32_t StackSumsBuilder::ThreadOf(const Thread& thread) {
  const auto [entry, is_new] =
      threads_.try_emplace({thread.pid, thread.tid, strings_.Intern(thread.comm),
                            strings_.Intern(thread.host), strings_.Intern(thread.cgroup)},
                           sums_.threads.size());
  if (is_new) sums_.threads.push_back(thread);
  return entry->second;
}

inline uint32_t StackSumsBuilder::ChildOf(uint32_t parent, uint32_t frame) {
  const auto next = static_cast<uint32_t>(nodes_.size());
  uint32_t& first = nodes_[parent].first_child;
  if (first == 0) {
    first = next;
  } else if (nodes_[first].frame == frame) {
    return first;
  } else if (const auto [child, is_new] = later_children_.try_emplace({parent, frame}, next);
             !is_new) {
    return child->second;
  }
  nodes_.push_back({frame, parent});
  return next;
}

void StackSumsBuilder::AddEntry(const StackSums::Entry& entry) {
  std::vector<StackSums::Entry>& entries = sums_.entries;
  const auto next = static_cast<uint32_t>(entries.size());
  uint32_t& first = nodes_[entry.node].first_entry;
  if (first == kNotSummed) first = next;
  uint32_t index = first;
  if (index != next &&
      (entries[index].thread != entry.thread || entries[index].time_ns != entry.time_ns)) {
    index = later_entries_.try_emplace({Joined(entry.node, entry.thread), entry.time_ns}, next)
                .first->second;
  }
  if (index == next) {
    entries.push_back(entry);
  } else {
    entries[index].sum += entry.sum;
  }
}

size_t StackSumsBuilder::bytes() const {
  return 24 * nodes_.size() + 96 * sums_.entries.size() + 64 * sums_.frames.size() +
         256 * (sums_.threads.size() + strings_.size());
}

// A node comes after its parent, so sizes are summed backwards and places handed out forwards.
StackSums StackSumsBuilder::Finish() && {
  later_children_ = {};
  later_entries_ = {};
  std::vector<uint32_t> places(nodes_.size(), 1);  // At first, the size of each node's tree.
  for (size_t node = nodes_.size(); node-- > 1;) places[nodes_[node].parent] += places[node];
  sums_.nodes.resize(nodes_.size());
  std::vector<uint32_t> next_places(nodes_.size(), 1);
  places[0] = 0;
  for (size_t node = 1; node < nodes_.size(); ++node) {
    const uint32_t parent = nodes_[node].parent;
    const uint32_t size = std::exchange(places[node], next_places[parent]);
    next_places[parent] += size;
    next_places[node] = places[node] + 1;
    sums_.nodes[places[node]] = {nodes_[node].frame, sums_.nodes[places[parent]].depth + 1};
  }
  nodes_ = {};

  std::vector<uint32_t>& starts = next_places;
  std::ranges::fill(starts, 0);
  for (StackSums::Entry& entry : sums_.entries) {
    entry.node = places[entry.node];
    ++starts[entry.node];
  }
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
  std::vector<StackSums::Entry> sorted(sums_.entries.size());
  for (const StackSums::Entry& entry : sums_.entries) sorted[starts[entry.node]++] = entry;
  sums_.entries = std::move(sorted);

  sums_.strings.reserve(strings_.size());
  for (uint32_t id = 0; id < strings_.size(); ++id) sums_.strings.push_back(strings_[id]);
  return std::move(sums_);
}

}  // namespace unwindfs::profile
