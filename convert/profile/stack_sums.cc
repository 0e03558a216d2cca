#include "convert/profile/stack_sums.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include <array>
#include "convert/base/text.h"
#include "convert/base/xxhash.h"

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
        libraries_(profile.table.modules.size(), kNotSummed),
        threads_(profile.threads.size(), kNotSummed) {
    // In loops of their own, the waits for memory overlap.
    std::vector<uint64_t> modules;
    modules.reserve(profile.table.modules.size());
    for (const Module& module : profile.table.modules) {
      modules.push_back(Mixed(HashOf(module.identity.path), static_cast<uint64_t>(module.kind),
                              static_cast<uint64_t>(module.task_state), module.in_kernel ? 1 : 0));
    }
    const auto& known = builder.known_.places;
    keys_.reserve(profile.table.locations.size());
    for (const Location& location : profile.table.locations) {
      known.prefetch(keys_.emplace_back(KeyOf(location, modules[location.module])));
    }
    places_.reserve(keys_.size());
    for (const uint64_t key : keys_) {
      const auto found = known.find(key);
      places_.push_back(found != known.end() ? found->second : Place());
    }
  }

  StackSums::Entry EntryOf(const StackTotals& stack) {
    const std::vector<uint32_t>& inlined = builder_.known_.inlined;
    uint32_t node = 0;
    const std::span<const LocationId> locations = profile_.FramesOf(stack);
    for (auto at = locations.rbegin(); at != locations.rend(); ++at) {
      Place& place = places_[*at];
      if (place.physical == kNotSummed) place = Label(*at);
      node = builder_.ChildOf(node, place.physical);
      for (uint32_t index = place.first_inlined; inlined[index] != kNotSummed; ++index) {
        node = builder_.ChildOf(node, inlined[index]);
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
  static uint64_t Mixed(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    const std::array words = {a, b, c, d};
    return XXH3_64bits(words.data(), sizeof words);
  }

  uint64_t HashOf(std::string_view text) {
    constexpr size_t kShortBytes = 1024;  // Any number of locations may share a longer text.
    if (text.size() <= kShortBytes) return XXH3_64bits(text.data(), text.size());
    const auto [entry, is_new] = long_hashes_.try_emplace(text.data());
    if (is_new) entry->second = XXH3_64bits(text.data(), text.size());
    return entry->second;
  }

  // Of all that Label looks at.
  uint64_t KeyOf(const Location& location, uint64_t key) {
    const AddressNames* names = location.names;
    if (names == nullptr) {
      return Mixed(key, location.offset, location.offset_in_symbol,
                   location.is_before_return ? 1 : 0);
    }
    key = Mixed(key, HashOf(names->symbol.name), HashOf(names->source.file), names->source.line);
    for (const InlinedFrame& frame : names->inlined) {
      key = Mixed(key, HashOf(frame.function), HashOf(frame.source.file), frame.source.line);
    }
    return key;
  }

  Place Label(LocationId id) {
    using enum StackSums::Kind;
    Dictionary& known = builder_.known_;
    Place& place = known.places[keys_[id]];
    if (place.physical != kNotSummed) return place;
    const Location& location = profile_.table.locations[id];
    const Module& module = profile_.table.modules[location.module];
    uint32_t& library = libraries_[location.module];
    if (library == kNotSummed) library = known.strings.Intern(LibraryName(module));
    const auto frame_of = [&](const FrameLabel& label, StackSums::Kind kind) {
      return builder_.FrameOf({label.function, label.file, label.line, library, kind});
    };
    const LabelGroup labels = labeller_.Label(location);
    place.physical = frame_of(labels.back(), module.task_state != TaskState::kNone ? kTaskState
                                             : location.names == nullptr           ? kNameless
                                                                                   : kNamed);
    if (labels.size() == 1) return place;
    place.first_inlined = known.inlined.size();
    for (auto label = labels.rbegin() + 1; label != labels.rend(); ++label) {
      known.inlined.push_back(frame_of(*label, kInlined));
    }
    known.inlined.push_back(kNotSummed);
    return place;
  }

  StackSumsBuilder& builder_;
  const Profile& profile_;
  FrameLabeller labeller_;
  absl::flat_hash_map<const void*, uint64_t> long_hashes_;
  std::vector<uint64_t> keys_;  // By location, as are the places.
  std::vector<Place> places_;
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
  const auto next = static_cast<uint32_t>(tree_.nodes.size());
  Link& first = tree_.first_children[parent];
  if (first.node == 0) {
    first = {next, frame};
  } else if (first.frame == frame) {
    return first.node;
  } else if (const auto [child, is_new] =
                 tree_.later_children.try_emplace(Joined(parent, frame), next);
             !is_new) {
    return child->second;
  }
  tree_.nodes.push_back({parent, frame});
  tree_.first_children.emplace_back();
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
    const std::vector<Link> nodes = std::exchange(tree_, {}).nodes;
    std::vector<uint32_t> places(nodes.size(), 1);  // At first, the size of each node's tree.
    for (size_t node = nodes.size(); node-- > 1;) places[nodes[node].node] += places[node];
    sums.nodes.resize(nodes.size());
    std::vector<uint32_t> next_places(nodes.size(), 1);
    places[0] = 0;
    for (size_t node = 1; node < nodes.size(); ++node) {
      const uint32_t parent = nodes[node].node;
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
