// The stacks of any number of profiles, added up by their names into one tree. Every table of `top`
// is worked out from these, whether they were just read or the index kept them. They hold no
// addresses, so builds, address layouts and hosts may differ.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <array>
#include <utility>
#include "convert/base/fields.h"
#include "convert/profile/frame_labels.h"
#include "convert/profile/profile.h"
#include "convert/profile/selection.h"

namespace unwindfs::profile {

// Some samples.
struct WeightSum {
  uint64_t samples = 0;
  uint64_t weight = 0;
  double squares = 0;  // Of their weights, which is the variance of `weight`.

  static WeightSum Of(const Profile& profile, const StackTotals& stack);
  bool empty() const { return samples == 0 && weight == 0; }
  WeightSum& operator+=(const WeightSum& other) {
    samples += other.samples;
    weight += other.weight;
    squares += other.squares;
    return *this;
  }
};
UNWINDFS_FIELDS(WeightSum, samples, weight, squares)

struct StackSums {
  enum class Kind : uint8_t { kNamed, kNameless, kInlined, kTaskState };
  static constexpr size_t kKinds = 4;
  // A line of a function. Its texts are numbers of `strings`.
  struct Frame {
    uint32_t function = 0;
    uint32_t file = 0;
    uint32_t line = 0;
    uint32_t library = 0;
    Kind kind = Kind::kNamed;
  };
  // It is called by the nearest node before it that is one less deep.
  struct Node {
    uint32_t frame = 0;
    uint32_t depth = 0;
  };
  struct TaskThread {
    uint32_t pid = 0;
    uint32_t tid = 0;
    uint32_t task = 0;
  };
  // The samples of one thread, in one step of time, whose stacks end at one node.
  struct Entry {
    uint32_t node = 0;
    uint32_t thread = 0;
    int64_t time_ns = 0;  // The time of day at which the step starts.
    WeightSum sum;
  };

  std::vector<std::string> strings;  // Printable. The first is empty.
  std::vector<Frame> frames;
  std::vector<Thread> tasks;  // Without ids: the names, hosts and cgroups that threads share.
  std::vector<TaskThread> threads;
  std::vector<Node> nodes;     // The first is the empty stack, of depth 0, and has no frame.
  std::vector<Entry> entries;  // In the order of their nodes.
};

// The start of the step that a time is in. With steps of no length, 0.
constexpr int64_t StepStart(int64_t time_ns, int64_t step_ns) {
  return step_ns == 0 || time_ns < 0 ? 0 : time_ns - time_ns % step_ns;
}

// Whether summing a profile in such steps needs its ProfileDetail::kSamples.
bool CrossesSteps(const SampleSpan& span, int64_t step_ns);

// It is best used many times over: it remembers names and frames, which windows repeat.
class StackSumsBuilder {
 public:
  // The stacks of one event. A wait is shared out among the steps that it lasts through.
  void Add(const Profile& profile, size_t event, const SampleTimes& times, int64_t step_ns);
  // Each of their steps must lie within one of these.
  void Add(const StackSums& sums, int64_t step_ns);

  size_t bytes() const;  // Roughly, of memory, while Take runs.
  // All that was added since the last call. Nothing in it depends on what was added before.
  StackSums Take();

 private:
  class ProfileAdder;
  // The frames of a location.
  struct Place {
    uint32_t physical = UINT32_MAX;
    uint32_t first_inlined = 0;  // In Dictionary::inlined.
  };
  struct Dictionary {
    StringTable strings;
    absl::flat_hash_map<std::string, uint32_t> functions;  // By symbol.
    std::vector<StackSums::Frame> frames;
    std::array<absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint32_t>, StackSums::kKinds>
        frames_by_kind;
    absl::flat_hash_map<uint64_t, Place> places;   // By a hash of all that names a location.
    std::vector<uint32_t> inlined = {UINT32_MAX};  // Runs of frames, outermost first, which end so.

    size_t bytes() const {
      return 64 * frames.size() + 32 * places.size() + 4 * inlined.size() +
             192 * (strings.size() + functions.size());
    }
  };
  struct Link {
    uint32_t node = 0;
    uint32_t frame = 0;
  };
  struct Tree {
    StackSums sums;  // Its entries have the numbers of `nodes`, and some may be the same.
    size_t merged_entries = 0;           // How many the last MergeEntries left.
    std::vector<Link> nodes = {Link()};  // The parent of each, and its own frame.
    // By node. Most have no other, so only the others are in `later_children`.
    std::vector<Link> first_children = {Link()};
    absl::flat_hash_map<uint64_t, uint32_t> later_children;
    absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> tasks;
    absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> threads;
  };

  uint32_t FunctionOf(std::string_view symbol);
  uint32_t FrameOf(const StackSums::Frame& frame);
  uint32_t TaskOf(const Thread& thread);
  uint32_t ThreadOf(const StackSums::TaskThread& thread);
  uint32_t ChildOf(uint32_t parent, uint32_t frame);
  void AddEntry(const StackSums::Entry& entry);
  void NameNodes(StackSums& sums) const;

  Dictionary known_ = {};
  Tree tree_ = {};
};

}  // namespace unwindfs::profile
