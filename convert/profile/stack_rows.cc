#include "convert/profile/stack_rows.h"

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string>
#include <utility>

#include "convert/base/pattern.h"
#include "convert/profile/short_name.h"

namespace unwindfs::profile {
namespace {

constexpr uint32_t kNoRow = UINT32_MAX;

// Rows by a pair of numbers. A stack counts once for a row's total, however often it has the row.
class RowCounter {
 public:
  using Key = std::pair<uint64_t, uint32_t>;

  uint32_t RowOf(Key key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, rows_.size());
    if (is_new) rows_.push_back({key});
    return entry->second;
  }
  void Enter(uint32_t row) {
    if (row != kNoRow) ++rows_[row].open;
  }
  void Leave(uint32_t row, const WeightSum& below) {
    if (row != kNoRow && --rows_[row].open == 0) rows_[row].total += below;
  }
  void AddSelf(uint32_t row, const WeightSum& sum) {
    if (row != kNoRow) rows_[row].self += sum;
  }
  void AddWhole(uint32_t row, const WeightSum& sum) {
    rows_[row].self += sum;
    rows_[row].total += sum;
  }

  std::vector<TopRow> Rows(const std::function<TopRow(Key)>& describe) const {
    std::vector<TopRow> rows;
    for (const Counted& row : rows_) {
      if (row.total.empty()) continue;
      rows.push_back(describe(row.key));
      rows.back().now = {row.self.weight, row.total.weight, row.self.squares, row.total.squares};
    }
    return rows;
  }

 private:
  struct Counted {
    Key key;
    uint32_t open = 0;  // How often the path has it.
    WeightSum self;
    WeightSum total;
  };

  absl::flat_hash_map<Key, uint32_t> numbers_;
  std::vector<Counted> rows_;
};

class TreeWalk {
 public:
  TreeWalk(const StackSums& sums, const TopQuestion& question)
      : sums_(sums), question_(question), by_(question.grouping) {}

  Result<StackRows> Run(const Selection& selection) && {
    TRY(PrepareFrames(selection.focus));
    const std::vector<bool> keeps_task = TRY(SelectedTasks(selection, sums_.tasks));
    std::vector<bool> keeps_thread;
    keeps_thread.reserve(sums_.threads.size());
    for (const auto& [pid, tid, task] : sums_.threads) {
      keeps_thread.push_back(keeps_task[task] && selection.KeepsIds(pid, tid));
    }
    if (!question_.is_of_frames()) result_.of_threads.resize(sums_.threads.size());
    path_.push_back({.is_in_focus = selection.focus.empty()});
    auto entry = sums_.entries.begin();
    for (uint32_t index = 0; index < sums_.nodes.size(); ++index) {
      if (const StackSums::Node node = sums_.nodes[index]; node.depth > 0) {
        while (depth_ >= node.depth) Leave();
        Enter(frames_[node.frame]);
      }
      for (; entry != sums_.entries.end() && entry->node == index; ++entry) {
        if (keeps_thread[entry->thread]) Count(*entry);
      }
    }
    while (depth_ > 0) Leave();
    result_.selected = path_[0].below;
    result_.rows = rows_.Rows(std::bind_front(&TreeWalk::RowOfFrames, this));
    result_.named = named_.Rows([this](RowCounter::Key key) { return TopRow{Text(key.first)}; });
    if (by_ == Grouping::kComm || by_ == Grouping::kHost || by_ == Grouping::kCgroup)
      AddRowsOfTasks();
    return std::move(result_);
  }

 private:
  struct FrameFacts {
    uint32_t function = 0;
    uint32_t row = kNoRow;
    uint32_t named = kNoRow;  // Its row in `named_`, if the question's name may mean it.
    StackSums::Kind kind = StackSums::Kind::kNamed;
    bool is_in_focus = false;
  };
  // A node on the path from the root.
  struct Visit {
    uint32_t function = kNoRow;
    uint32_t row = kNoRow;
    uint32_t named = kNoRow;
    uint32_t self_row = kNoRow;  // For the samples that end here.
    uint32_t frames = 0;         // The physical ones so far, and those of them without a name.
    uint32_t nameless_frames = 0;
    bool is_nameless = false;
    bool is_in_focus = false;
    WeightSum below;
  };

  const std::string& Text(uint64_t id) const { return sums_.strings[id]; }

  Result<> PrepareFrames(const std::string& focus_text) {
    const Pattern focus = TRY(Pattern::Compile(focus_text));
    const FunctionMatch match(question_.function);
    std::vector<FrameFacts> functions(sums_.strings.size(), {.function = kNoRow});
    frames_.reserve(sums_.frames.size());
    for (const StackSums::Frame& frame : sums_.frames) {
      FrameFacts& function = functions[frame.function];
      // What a thread was doing is told by the function that it was in, not by "[blocked]".
      const bool has_row = frame.kind != StackSums::Kind::kTaskState;
      if (std::exchange(function.function, frame.function) == kNoRow) {
        function.is_in_focus = !focus_text.empty() && TRY(focus.IsFoundIn(Text(frame.function)));
        if (has_row && question_.is_of_calls() && match.RankOf(Text(frame.function))) {
          function.named = named_.RowOf({frame.function, 0});
        }
      }
      FrameFacts& facts = frames_.emplace_back(function);
      facts.kind = frame.kind;
      if (!has_row) continue;
      if (by_ == Grouping::kFunction) facts.row = rows_.RowOf({frame.function, 0});
      if (by_ == Grouping::kLibrary) facts.row = rows_.RowOf({frame.library, 0});
      if (by_ == Grouping::kLine) {
        facts.row = rows_.RowOf({uint64_t{frame.file} << 32 | frame.line, frame.function});
      }
    }
    return {};
  }

  void Enter(const FrameFacts& frame) {
    if (++depth_ == path_.size()) path_.emplace_back();
    const Visit& caller = path_[depth_ - 1];
    Visit& visit = path_[depth_];
    visit = caller;
    visit.below = {};
    visit.row = frame.row;
    visit.is_in_focus |= frame.is_in_focus;
    if (frame.kind != StackSums::Kind::kTaskState) {
      if (frame.kind != StackSums::Kind::kInlined) {
        visit.is_nameless = frame.kind == StackSums::Kind::kNameless;
        visit.nameless_frames += visit.is_nameless ? 1 : 0;
        ++visit.frames;
      }
      visit.function = frame.function;
      visit.named = frame.named;
      // As in pprof, a function that calls itself is no caller of its own.
      if (!question_.is_of_calls()) {
        visit.self_row = visit.row;
      } else if (frame.function != caller.function) {
        visit.self_row = visit.row = RowOfCall(caller, frame);
      }
    }
    rows_.Enter(visit.row);
    named_.Enter(visit.named);
  }

  uint32_t RowOfCall(const Visit& caller, const FrameFacts& callee) {
    if (by_ == Grouping::kCallees && caller.named != kNoRow) {
      return rows_.RowOf({callee.function, caller.function});
    }
    if (by_ == Grouping::kCallers && callee.named != kNoRow && caller.function != kNoRow) {
      return rows_.RowOf({caller.function, callee.function});
    }
    return kNoRow;
  }

  void Leave() {
    const Visit& visit = path_[depth_--];
    rows_.Leave(visit.row, visit.below);
    named_.Leave(visit.named, visit.below);
    path_[depth_].below += visit.below;
  }

  void Count(const StackSums::Entry& entry) {
    Visit& visit = path_[depth_];
    if (by_ == Grouping::kTime) {
      TimeStep& step = result_.steps[entry.time_ns];
      step.all += entry.sum;
      if (visit.is_in_focus) step.selected += entry.sum;
    }
    if (!visit.is_in_focus) return;
    visit.below += entry.sum;
    if (visit.nameless_frames > 0) {
      const auto weight = static_cast<double>(entry.sum.weight);
      if (visit.is_nameless) result_.nameless.innermost += weight;
      result_.nameless.by_frames += weight * visit.nameless_frames / visit.frames;
    }
    if (!question_.is_of_frames()) {
      result_.of_threads[entry.thread] += entry.sum;
    } else if (visit.self_row == kNoRow && !question_.is_of_calls()) {
      rows_.AddWhole(rows_.RowOf({0, kNoRow}), entry.sum);
    } else {
      rows_.AddSelf(visit.self_row, entry.sum);
      named_.AddSelf(visit.named, entry.sum);
    }
  }

  TopRow RowOfFrames(RowCounter::Key key) const {
    const auto [first, second] = key;
    const std::string no_stack = "[no stack]";
    if (by_ == Grouping::kLine) {
      const std::string& file = Text(first >> 32);
      return {.name = fmt::format("{}:{}", file.empty() ? "??" : file, first & UINT32_MAX),
              .function = second == kNoRow ? no_stack : Text(second)};
    }
    return second == kNoRow ? TopRow{no_stack}
                            : TopRow{.name = Text(first), .function = Text(second)};
  }

  void AddRowsOfTasks() {
    std::vector<WeightSum> of_tasks(sums_.tasks.size());
    for (size_t thread = 0; thread < sums_.threads.size(); ++thread) {
      of_tasks[sums_.threads[thread].task] += result_.of_threads[thread];
    }
    for (size_t index = 0; index < of_tasks.size(); ++index) {
      if (of_tasks[index].empty()) continue;
      const Thread& task = sums_.tasks[index];
      const std::string& name = by_ == Grouping::kComm   ? task.comm
                                : by_ == Grouping::kHost ? task.host
                                                         : task.cgroup;
      result_.rows.push_back(
          {name.empty() ? "[unknown]" : name, TopAmounts::OfWhole(of_tasks[index])});
    }
  }

  const StackSums& sums_;
  const TopQuestion& question_;
  const Grouping by_;
  std::vector<FrameFacts> frames_;
  std::vector<Visit> path_;
  uint32_t depth_ = 0;
  RowCounter rows_;
  RowCounter named_;
  StackRows result_;
};

}  // namespace

Result<StackRows> RowsOf(const StackSums& sums, const TopQuestion& question,
                         const Selection& selection) {
  return TreeWalk(sums, question).Run(selection);
}

}  // namespace unwindfs::profile
