#include "convert/analysis/entry_search.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "convert/analysis/frame_rule.h"

namespace unwindfs::analysis {
namespace {

// In bytes.
constexpr uint64_t kNearbyEntry = 1 << 10;
constexpr uint64_t kFarthestEntry = 64 << 10;
constexpr uint64_t kLongestPrologue = 128;
// In instructions.
constexpr int kEntryBudget = 16 << 10;    // For one start.
constexpr int kSearchBudget = 256 << 10;  // For all.
constexpr int kCheckedBeyond = 256;       // After the address, to bear out a start or refute it.

}  // namespace

EntrySearch::EntrySearch(Instructions& instructions, Callees& callees, uint64_t pc, bool is_exact,
                         std::span<const uint64_t> same_frame)
    : instructions_(instructions),
      machine_(instructions.machine()),
      callees_(callees),
      pc_(pc),
      is_exact_(is_exact),
      same_frame_(same_frame.begin(), same_frame.end()) {}

std::optional<arch::Rule> EntrySearch::FromNearbyWholeFunction() {
  Reading best = Best(kNearbyEntry);
  return best.is_whole ? Undisputed(std::move(best)) : std::nullopt;
}

std::optional<int64_t> EntrySearch::FramePointerHeight() {
  return Best(kFarthestEntry).frame_pointer_height;
}

std::optional<arch::Rule> EntrySearch::FromLikeliestStart(bool may_be_thunk) {
  Reading best = Best(kFarthestEntry);
  return may_be_thunk ? Undisputed(std::move(best)) : std::move(best.rule);
}

// A function often ends with a call such as that of __stack_chk_fail, and a walk runs on from there
// into the next one, with the wrong frame.
std::optional<arch::Rule> EntrySearch::Undisputed(Reading reading) {
  if (!reading.rule || reading.after_doubt == 0) return std::move(reading.rule);
  budget_ = kEntryBudget;
  const std::optional<arch::Rule> other = ReadFrom(reading.after_doubt).rule;
  return other && other != reading.rule ? std::nullopt : std::move(reading.rule);
}

// The middle of a function can pass for the start of one without a frame, and the middle of a
// prologue for one with a smaller frame. So an earlier start that leads through it is better.
EntrySearch::Reading EntrySearch::Best(uint64_t farthest) {
  Reading best;
  best_start_ = 0;
  budget_ = kSearchBudget;
  const uint64_t step = machine_.instruction_alignment;
  for (uint64_t start = pc_; pc_ - start <= farthest && budget_ > 0; start -= step) {
    if (start != pc_ && instructions_.code().At(start).empty()) break;
    if (best.strength() == Reading::kStrong && best_start_ - start > kLongestPrologue) break;
    if (!MayStartFunction(start)) continue;
    Reading reading = ReadFrom(start);
    const bool is_better =
        reading.strength() > best.strength() || (reading.has_frame && reading.passes_best);
    if (!reading.rule || !is_better) continue;
    best = std::move(reading);
    best_start_ = start;
  }
  return best;
}

// It must follow padding, the end of a path, or a call, which may never return.
bool EntrySearch::MayStartFunction(uint64_t address) {
  constexpr size_t kLongestEnd = 10;  // Padding is longer only by prefixes.
  const arch::Flow first = instructions_.At(address).flow;
  if (first == arch::Flow::kStop || (first == arch::Flow::kPadding && address != pc_)) return false;
  const Bytes before = instructions_.code().Before(address, 4);
  return before.empty() || Load<uint32_t>(before.data()) == 0 ||
         instructions_.AnyEndsAt(address, kLongestEnd, [](const arch::Instruction& last) {
           return last.flow != arch::Flow::kNext && last.flow != arch::Flow::kBranch;
         });
}

// Whether the function can be in this state, if the walk began at its start.
bool EntrySearch::IsPossible(Walk& walk, const Callee& callee, Reading& reading) const {
  const State& state = walk.state();
  const arch::Instruction& instruction = walk.instruction();
  const Value entry_sp = Value::Initial(machine_.sp);
  const Value sp = state.registers[machine_.sp];
  const std::optional<int64_t> depth = entry_sp.Above(sp);
  if (depth.value_or(0) < 0) return false;
  for (uint32_t left = machine_.preserved_registers & ~state.saved; left != 0; left &= left - 1) {
    const int reg = std::countr_zero(left);
    if (reg != machine_.sp && state.registers[reg] != Value::Initial(reg)) return false;
  }
  if (instruction.flow == arch::Flow::kReturn || instruction.flow == arch::Flow::kTailJump ||
      instruction.flow == arch::Flow::kIndirectJump) {
    reading.is_whole |= depth == 0 && state.has_moved_sp;
    return depth == 0 || instruction.flow == arch::Flow::kIndirectJump;
  }
  if (!instruction.is_call()) return true;
  if (machine_.has_link_register()) return (state.saved >> machine_.return_column & 1) != 0;
  // A compiler need not align the stack for a callee that it knows. On i386 most functions begin
  // with such a call, to find the program counter.
  const bool is_aligned = MayBeAlignedAlike(sp, entry_sp.Plus(machine_.word_size));
  const bool is_known = callee.returns == Callee::Returns::kYes;
  if (!reading.rule && !(is_known && machine_.word_size == 4)) reading.is_aligned &= is_aligned;
  return is_aligned || is_known;
}

std::optional<arch::Rule> EntrySearch::RuleAt(Walk& walk) const {
  State state = walk.state();
  if (!is_exact_ || walk.address() != pc_) walk.interpreter().Call(state);
  return RuleFromEntry(walk.interpreter(), state);
}

EntrySearch::Reading EntrySearch::ReadFrom(uint64_t start) {
  Reading reading;
  std::optional<arch::Rule> joined;
  Walk walk(instructions_, start, kEntryBudget);
  for (int left = budget_; left > 0 && walk.Next(); --left) {
    --budget_;
    const State& state = walk.state();
    const arch::Instruction& instruction = walk.instruction();
    const Callee callee = callees_.Of(instruction);
    if (!IsPossible(walk, callee, reading)) {
      if (state.calls == 0) return {};
      walk.EndPath();
      continue;
    }
    walk.Pass(callee);
    reading.passes_best |= walk.address() == best_start_ && state.calls == 0;
    if (reading.rule) continue;
    if (const uint64_t next = walk.address() + instruction.size;
        instruction.is_call() && callee.returns != Callee::Returns::kYes &&
        next < pc_ + (is_exact_ ? 1 : 0)) {
      reading.after_doubt = std::max(reading.after_doubt, next);
    }
    reading.is_typical |= start % 16 == 0 ||
                          std::popcount(state.saved & machine_.preserved_registers) > 1 ||
                          (state.saved >> machine_.return_column & 1) != 0;
    if (is_exact_ ? walk.address() == pc_
                  : instruction.is_call() && walk.address() + instruction.size == pc_) {
      reading.rule = RuleAt(walk);
      reading.frame_pointer_height =
          state.registers[machine_.fp].Above(state.registers[machine_.sp]);
      reading.has_frame = state.has_moved_sp;
      if (state.calls == 0) reading.after_doubt = 0;
      left = kCheckedBeyond;
    } else if (!joined && state.registers[machine_.sp] != Value::Initial(machine_.sp) &&
               same_frame_.contains(walk.address())) {
      joined = RuleAt(walk).value_or(arch::Rule());
    }
  }
  if (!reading.rule && joined && joined->kind != arch::RuleKind::kNoUnwindInfo) {
    reading.rule = std::move(joined);
    reading.has_frame = true;
  }
  return reading;
}

}  // namespace unwindfs::analysis
