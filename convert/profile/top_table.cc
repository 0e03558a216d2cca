#include "convert/profile/top_table.h"

#include <algorithm>

#include "convert/base/text.h"
#include "convert/profile/frame_labels.h"

namespace unwindfs::profile {
namespace {

// JIT code is one library, whatever its pid.
std::string LibraryName(const Module& module) {
  if (module.kind == process::FileKind::kAnonymous) return "[jit]";
  if (module.kind == process::FileKind::kKernelSymbol) return "[kernel.generated]";
  return module.is_unknown() ? "[unknown]" : EscapedText(BaseName(module.identity.path));
}

// The rows that each location counts for, innermost first, as numbers of `names`.
class RowsOfLocations {
 public:
  RowsOfLocations(const Profile& profile, Grouping grouping) {
    FrameLabels labels;
    if (grouping == Grouping::kFunction) {
      labels = LabelFrames(profile, LabelDetail::kFunctions, NamelessCode::kByFunction);
    }
    names = std::move(labels.strings);
    std::vector<uint32_t> libraries;
    if (grouping == Grouping::kLibrary) {
      for (const Module& module : profile.table.modules) {
        libraries.push_back(names.Intern(LibraryName(module)));
      }
    }
    for (size_t id = 0; id < profile.table.locations.size(); ++id) {
      const uint32_t module = profile.table.locations[id].module;
      // What a thread was doing is told by the function that it was in, not by "[blocked]".
      if (profile.table.modules[module].task_state == TaskState::kNone) {
        if (grouping == Grouping::kLibrary) rows_.push_back(libraries[module]);
        if (grouping == Grouping::kFunction) {
          for (const FrameLabel& label : labels.frames[id]) rows_.push_back(label.function);
        }
      }
      ends_.push_back(rows_.size());
    }
  }

  std::span<const uint32_t> operator[](LocationId id) const {
    return std::span(rows_).subspan(ends_[id], ends_[id + 1] - ends_[id]);
  }

  StringTable names;

 private:
  std::vector<uint32_t> rows_;
  std::vector<size_t> ends_ = {0};
};

}  // namespace

TopAmounts& TopAmounts::operator+=(const TopAmounts& other) {
  self += other.self;
  total += other.total;
  self_squares += other.self_squares;
  total_squares += other.total_squares;
  return *this;
}

std::vector<TopRow> TopRowsOf(const Profile& profile, size_t event, Grouping grouping,
                              std::string_view recording) {
  RowsOfLocations rows_of(profile, grouping);
  // The row of a stack that has no other.
  std::vector<uint32_t> thread_rows;
  thread_rows.reserve(profile.threads.size());
  const std::string whole =
      grouping == Grouping::kRecording ? EscapedText(recording) : "[no stack]";
  for (const Thread& thread : profile.threads) {
    thread_rows.push_back(rows_of.names.Intern(grouping == Grouping::kComm ? thread.comm : whole));
  }

  std::vector<TopAmounts> amounts(rows_of.names.size());
  std::vector<const StackTotals*> counted_for(amounts.size());
  for (const StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    const auto weight = static_cast<double>(stack.weight);
    double each = weight / static_cast<double>(std::max<uint64_t>(stack.samples, 1));
    // A wait is measured and not sampled, so it is no less sure than a sample in each millisecond.
    if (IsOffCpu(profile.StateOf(stack))) each = std::min(each, 1e6);
    const double squares = weight * each;
    bool is_innermost = true;
    const auto count = [&](uint32_t row) {
      if (std::exchange(counted_for[row], &stack) == &stack) return;
      amounts[row].total += stack.weight;
      amounts[row].total_squares += squares;
      if (!std::exchange(is_innermost, false)) return;
      amounts[row].self += stack.weight;
      amounts[row].self_squares += squares;
    };
    for (const LocationId frame : profile.FramesOf(stack)) {
      for (const uint32_t row : rows_of[frame]) count(row);
    }
    if (is_innermost) count(thread_rows[stack.thread]);
  }

  std::vector<TopRow> rows;
  for (uint32_t row = 0; row < amounts.size(); ++row) {
    if (counted_for[row] != nullptr) rows.push_back({rows_of.names[row], amounts[row]});
  }
  return rows;
}

void TopSummer::Add(const std::vector<TopRow>& rows, bool is_base) {
  for (const TopRow& row : rows) {
    auto& [now, base] = rows_[row.name];
    (is_base ? base : now) += row.now;
  }
}

std::vector<TopRow> TopSummer::Rows() const {
  std::vector<TopRow> rows;
  rows.reserve(rows_.size());
  for (const auto& [name, amounts] : rows_) rows.push_back({name, amounts.first, amounts.second});
  return rows;
}

}  // namespace unwindfs::profile
