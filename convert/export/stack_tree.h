// The stacks of any number of profiles as one tree, and what each stack weighs in each cell of
// time. It is what the page and the flame graph show. It takes profiles one at a time, and stays
// within its limits by making time coarser and by merging the thinnest stacks. Neither loses any
// weight.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/profile/frame_labels.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

// Those up to kUnnamed are functions.
enum class CodeKind : uint8_t {
  kProgram,
  kLibrary,
  kKernel,
  kJit,
  kUnnamed,
  kRunning,
  kBlocked,
  kPreempted,
  kThread,
  kCut,
  kMerged,
};

// Texts are numbers of StackTree::strings.
struct TreeFrame {
  uint32_t name = 0;
  uint32_t signature = 0;  // If it says more than the name.
  CodeKind kind = CodeKind::kThread;
  bool is_inlined = false;

  bool is_function() const { return kind <= CodeKind::kUnnamed; }
  bool is_task_state() const { return kind >= CodeKind::kRunning && kind <= CodeKind::kPreempted; }
  auto key() const { return std::tuple(name, signature, kind, is_inlined); }
};

// A place within a frame.
struct TreeSite {
  uint32_t frame = 0;
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t binary = 0;
  bool is_inferred = false;

  auto key() const { return std::tuple(frame, file, line, binary, is_inferred); }
};

// Node 0 is the root, and its children are the threads' names. A parent has the lower number.
struct TreeNode {
  uint32_t parent = 0;
  uint32_t site = 0;
};

struct TreeSeries {
  uint32_t event = 0;
  uint32_t host = 0;
  uint32_t cgroup = 0;
  bool is_base = false;

  auto key() const { return std::tuple(event, host, cgroup, is_base); }
};

// The samples of one series in one cell whose stacks end at one node.
struct Tally {
  static constexpr int64_t kNoTime = INT64_MIN;

  int64_t cell = kNoTime;  // Its start, over its length.
  uint32_t series = 0;
  uint32_t node = 0;
  profile::Totals sum;
};

// Adds up the tallies that differ only in their sums, and sorts them by cell, series and node.
void MergeTallies(std::vector<Tally>& tallies);

// Numbers distinct values in order of first appearance.
template <typename T>
class Numbering {
 public:
  uint32_t Of(const T& value) {
    const auto [entry, is_new] = numbers_.try_emplace(value.key(), values_.size());
    if (is_new) values_.push_back(value);
    return entry->second;
  }
  const T& operator[](uint32_t number) const { return values_[number]; }
  uint32_t size() const { return values_.size(); }

 private:
  std::vector<T> values_;
  absl::flat_hash_map<decltype(T().key()), uint32_t> numbers_;
};

// What a browser draws in under 2 s, and sums in under 200 ms.
struct TreeLimits {
  size_t nodes = 1'000'000;
  size_t tallies = 2'000'000;
  size_t data_bytes = 9'800'000;  // As it is in the file.
};

class StackTree {
 public:
  explicit StackTree(TreeLimits given = {});

  // `event_of` says for each of the profile's events which it counts as here, if any. Its stacks
  // have times if it has its samples and is no base.
  void Add(const profile::Profile& profile, const std::vector<std::optional<size_t>>& event_of,
           bool is_base = false);
  // One without samples. If it is a window, its time was recorded all the same.
  void AddEmpty(const profile::Profile& profile);
  // One event, without times.
  void AddEvent(const profile::Profile& profile, size_t event, size_t as, bool is_base = false);
  // Comes within the limits, which may have been lowered, as far as it can.
  void Fit();
  // A cell that is shorter than the time between samples would show only their rhythm.
  void FitCellsToSamples(size_t event);

  const TreeFrame& FrameAt(uint32_t node) const { return frames[sites[nodes[node].site].frame]; }
  int64_t CellOf(int64_t time_ns) const;
  int64_t first_cell() const { return first_ns_ > last_ns_ ? 0 : CellOf(first_ns_); }
  int64_t cells() const { return first_ns_ > last_ns_ ? 0 : CellOf(last_ns_) - first_cell() + 1; }

  TreeLimits limits;
  profile::StringTable strings;
  Numbering<TreeFrame> frames;
  Numbering<TreeSite> sites;
  Numbering<TreeSeries> series;
  std::vector<TreeNode> nodes{1};
  std::vector<Tally> tallies;
  // By event and side, and then by name: the weight of the stacks that have the function. Merging
  // does not change it.
  std::map<std::pair<uint32_t, bool>, std::vector<uint64_t>> whole_totals;

  // Times are times of day, or else count from each profile's first sample.
  bool is_dated = false;
  int64_t cell_ms = 1;
  std::vector<std::pair<int64_t, int64_t>>
      recorded;  // The first and last time of each profile or window.
  uint64_t profiles = 0;
  bool is_coarser = false;  // Than its length asks for.
  bool has_merged = false;

 private:
  class ProfileAdder;

  uint32_t SiteNamed(std::string_view name, CodeKind kind);
  uint32_t ChildOf(uint32_t parent, uint32_t site);
  void Append(const Tally& tally);
  void Cover(int64_t first_ns, int64_t last_ns);
  void Coarsen();
  void MergeThinStacks(size_t kept_nodes, bool keeps_innermost);
  std::vector<double> SharesOfNodes() const;

  absl::flat_hash_map<uint64_t, uint32_t> children_;
  absl::flat_hash_map<std::string, uint32_t> signatures_;  // By symbol.
  size_t merged_tallies_ = 0;                              // How many the last merge left.
  int64_t first_ns_ = INT64_MAX;
  int64_t last_ns_ = INT64_MIN;
};

}  // namespace unwindfs::exports
