// Where the weight of some profiles is, by function or otherwise. Rows go by name, so they hold
// across builds, address layouts and hosts, and memory follows the names and not the profiles.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/fields.h"
#include "convert/profile/stack_sums.h"

namespace unwindfs::profile {

enum class Grouping {
  kFunction,
  kLine,
  kLibrary,
  kComm,
  kPid,
  kHost,
  kCgroup,
  kRecording,
  kTime,
  kCallers,
  kCallees,
};

struct TopQuestion {
  Grouping grouping = Grouping::kFunction;
  std::string function;  // Whose callers or callees: see FunctionMatch.
  int64_t step_ns = 0;   // Of time. 0 for the shortest that gives at most `max_steps`.
  uint64_t max_steps = 40;
  bool wants_source = false;
  uint64_t max_processes = 50'000;  // A month may have millions.

  bool is_of_calls() const { return grouping >= Grouping::kCallers; }
  bool is_of_frames() const { return grouping <= Grouping::kLibrary || is_of_calls(); }
};
UNWINDFS_FIELDS(TopQuestion, grouping, function, step_ns, max_steps, wants_source, max_processes)

struct TopAmounts {
  uint64_t self = 0;   // Of the stacks whose innermost frame, or call, it is.
  uint64_t total = 0;  // Of those that have it anywhere, each counted once.
  // The sums of the squares of the samples' weights, which are the variances of those two.
  double self_squares = 0;
  double total_squares = 0;

  static TopAmounts OfWhole(const WeightSum& sum) {
    return {sum.weight, sum.weight, sum.squares, sum.squares};
  }
  TopAmounts& operator+=(const TopAmounts& other);
};
UNWINDFS_FIELDS(TopAmounts, self, total, self_squares, total_squares)

// Its texts are printable.
struct TopRow {
  std::string name;
  TopAmounts now;
  TopAmounts base;
  std::string function;  // That a line is in, or whose caller or callee it is.
  std::string host;      // Of a pid.
  std::string label;     // The name of a process, or the unit or container of a cgroup.
  std::optional<std::string> source;  // The text of a line.
};
UNWINDFS_FIELDS(TopRow, name, now, base, function, host, label, source)

struct TimeStep {
  int64_t start_ns = 0;
  WeightSum selected;
  WeightSum all;            // Whatever the focus.
  int64_t recorded_ns = 0;  // How much of it some profile covers.
};
UNWINDFS_FIELDS(TimeStep, start_ns, selected, all, recorded_ns)

struct TopTable {
  std::vector<TopRow> rows;
  TopRow whole;  // All that is selected.
  // The functions that a question's name means. Unless there is just one, there are no rows.
  std::vector<TopRow> named;
  std::vector<TimeStep> steps;  // In order, with none left out.
  int64_t step_ns = 0;
  uint64_t newer_sources = 0;  // Files whose text is not shown, since they may have changed.
  uint64_t left_out = 0;  // Processes beyond the question's limit, which would come after these.
};
UNWINDFS_FIELDS(TopTable, rows, whole, named, steps, step_ns, newer_sources, left_out)

// Adds up the rows that are the same.
class TopSummer {
 public:
  void Add(std::vector<TopRow> rows, bool is_base);
  std::vector<TopRow> Rows() const;  // In no order.

 private:
  // By name and function.
  absl::flat_hash_map<std::pair<std::string, std::string>, std::pair<TopAmounts, TopAmounts>> rows_;
};

// Makes a table of summed rows: it settles which function is meant, and labels the rows.
TopTable TableOf(const TopQuestion& question, std::vector<TopRow> rows, std::vector<TopRow> named);

}  // namespace unwindfs::profile
