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

// Sorts them by node, and adds up those that differ only in their sums.
void MergeEntries(std::vector<StackSums::Entry>& entries, size_t nodes) {
  std::vector<uint32_t> places(nodes);
  for (const StackSums::Entry& entry : entries) ++places[entry.node];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), uint32_t{0});
  std::vector<StackSums::Entry> sorted(entries.size());
  for (const StackSums::Entry& entry : entries) sorted[places[entry.node]++] = entry;
  const auto key = [](const StackSums::Entry& entry) {
    return std::pair(entry.thread, entry.time_ns);
  };
  entries.clear();
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = sorted.begin() + places[first->node];
    std::ranges::sort(first, end, {}, key);
    for (entries.push_back(*first++); first != end; ++first) {
      if (key(*first) == key(entries.back())) {
        entries.back().sum += first->sum;
      } else {
        entries.push_back(*first);
      }
    }
  }
}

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

// Finds the builder's nodes and threads for the stacks of one profile.
class StackSumsBuilder::ProfileAdder {
 public:
  ProfileAdder(StackSumsBuilder& builder, const Profile& profile)
      : builder_(builder),
        profile_(profile),
        labeller_(profile, LabelDetail::kLines, NamelessCode::kByFunction, builder.known_.strings,
                  std::bind_front(&StackSumsBuilder::FunctionOf, &builder)),
        places_(profile.table.locations.size()),
        libraries_(profile.table.modules.size(), kNotSummed),
        threads_(profile.threads.size(), kNotSummed) {
    frames_.reserve(2 * places_.size());
  }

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
    if (thread == kNotSummed) {
      const Thread& own = profile_.threads[stack.thread];
      thread = builder_.ThreadOf({own.pid, own.tid, builder_.TaskOf(own)});
    }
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
    if (library == kNotSummed) library = builder_.known_.strings.Intern(LibraryName(module));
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
  for (const std::string& text : sums.strings) strings.push_back(known_.strings.Intern(text));
  std::vector<uint32_t> frames;
  frames.reserve(sums.frames.size());
  for (const StackSums::Frame& frame : sums.frames) {
    frames.push_back(FrameOf({strings[frame.function], strings[frame.file], frame.line,
                              strings[frame.library], frame.kind}));
  }
  std::vector<uint32_t> tasks;
  tasks.reserve(sums.tasks.size());
  for (const Thread& task : sums.tasks) tasks.push_back(TaskOf(task));
  std::vector<uint32_t> threads;
  threads.reserve(sums.threads.size());
  for (const auto& [pid, tid, task] : sums.threads)
    threads.push_back(ThreadOf({pid, tid, tasks[task]}));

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
      known_.functions.try_emplace(absl::string_view(symbol.data(), symbol.size()));
  if (is_new) entry->second = known_.strings.Intern(FunctionName(symbol));
  return entry->second;
}

uint32_t StackSumsBuilder::FrameOf(const StackSums::Frame& frame) {
  const auto [entry, is_new] = known_.frames_by_kind[static_cast<size_t>(frame.kind)].try_emplace(
      {Joined(frame.function, frame.file), Joined(frame.line, frame.library)},
      known_.frames.size());
  if (is_new) known_.frames.push_back(frame);
  return entry->second;
}

uint32_t StackSumsBuilder::TaskOf(const Thread& thread) {
  StringTable& strings = known_.strings;
  const auto [entry, is_new] = tree_.tasks.try_emplace(
      {strings.Intern(thread.comm), strings.Intern(thread.host), strings.Intern(thread.cgroup)},
      tree_.sums.tasks.size());
  if (is_new) tree_.sums.tasks.push_back({0, 0, thread.comm, thread.host, thread.cgroup});
  return entry->second;
}

uint32_t StackSumsBuilder::ThreadOf(const StackSums::TaskThread& thread) {
  const auto [entry, is_new] = tree_.threads.try_emplace(
      {Joined(thread.pid, thread.tid), thread.task}, tree_.sums.threads.size());
  if (is_new) tree_.sums.threads.push_back(thread);
  return entry->second;
}

inline uint32_t StackSumsBuilder::ChildOf(uint32_t parent, uint32_t frame) {
  std::vector<GrowingNode>& nodes = tree_.nodes;
  const auto next = static_cast<uint32_t>(nodes.size());
  uint32_t& first = nodes[parent].first_child;
  if (first == 0) {
    first = next;
  } else if (nodes[first].frame == frame) {
    return first;
  } else if (const auto [child, is_new] =
                 tree_.later_children.try_emplace(Joined(parent, frame), next);
             !is_new) {
    return child->second;
  }
  nodes.push_back({frame, parent});
  return next;
}

void StackSumsBuilder::AddEntry(const StackSums::Entry& entry) {
  constexpr size_t kLeastUnmerged = 1 << 20;
  std::vector<StackSums::Entry>& entries = tree_.sums.entries;
  entries.push_back(entry);
  if (entries.size() < std::max(kLeastUnmerged, tree_.merged_entries * 3 / 2)) return;
  MergeEntries(entries, tree_.nodes.size());
  tree_.merged_entries = entries.size();
}

size_t StackSumsBuilder::bytes() const {
  return 32 * tree_.nodes.size() + 80 * tree_.sums.entries.size() + 48 * tree_.threads.size() +
         256 * tree_.tasks.size() + known_.bytes();
}

// Gives the sums the frames and strings that their nodes have, numbered in order of appearance.
void StackSumsBuilder::NameNodes(StackSums& sums) const {
  std::vector<uint32_t> strings(known_.strings.size(), kNotSummed);
  const auto renumber = [&](uint32_t id) {
    if (strings[id] == kNotSummed) {
      strings[id] = sums.strings.size();
      sums.strings.push_back(known_.strings[id]);
    }
    return strings[id];
  };
  renumber(0);
  std::vector<uint32_t> frames(known_.frames.size(), kNotSummed);
  for (StackSums::Node& node : std::span(sums.nodes).subspan(1)) {
    if (frames[node.frame] == kNotSummed) {
      frames[node.frame] = sums.frames.size();
      const auto& [function, file, line, library, kind] = known_.frames[node.frame];
      sums.frames.push_back({renumber(function), renumber(file), line, renumber(library), kind});
    }
    node.frame = frames[node.frame];
  }
}

// A node comes after its parent, so sizes are summed backwards and places handed out forwards.
StackSums StackSumsBuilder::Take() {
  constexpr size_t kMaxRememberedBytes = 32 << 20;
  StackSums sums = std::move(tree_.sums);
  {
    const std::vector<GrowingNode> nodes = std::exchange(tree_, {}).nodes;
    std::vector<uint32_t> places(nodes.size(), 1);  // At first, the size of each node's tree.
    for (size_t node = nodes.size(); node-- > 1;) places[nodes[node].parent] += places[node];
    sums.nodes.resize(nodes.size());
    std::vector<uint32_t> next_places(nodes.size(), 1);
    places[0] = 0;
    for (size_t node = 1; node < nodes.size(); ++node) {
      const uint32_t parent = nodes[node].parent;
      const uint32_t size = std::exchange(places[node], next_places[parent]);
      next_places[parent] += size;
      next_places[node] = places[node] + 1;
      sums.nodes[places[node]] = {nodes[node].frame, sums.nodes[places[parent]].depth + 1};
    }
    for (StackSums::Entry& entry : sums.entries) entry.node = places[entry.node];
  }
  MergeEntries(sums.entries, sums.nodes.size());
  NameNodes(sums);
  if (known_.bytes() > kMaxRememberedBytes) known_ = {};
  return sums;
}

}  // namespace unwindfs::profile
