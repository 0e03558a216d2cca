#include "convert/analysis/entry_search.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "convert/analysis/frame_rule.h"
#include "convert/analysis/walk.h"

namespace unwindfs::analysis {
namespace {

constexpr uint64_t kFarthestEntry = 32 << 10;  // Bytes before the address.
constexpr uint64_t kLongestPrologue = 128;
constexpr int kEntryBudget = 8 << 10;     // Instructions, for one start.
constexpr int kSearchBudget = 128 << 10;  // For all.

// What comes of taking one address for the start of the function.
struct Reading {
  std::optional<arch::Rule> rule;
  bool has_frame = false;
  bool is_aligned = true;  // At each of its calls.
  bool passes_best = false;

  bool is_convincing() const { return rule && has_frame && is_aligned; }
};

class EntrySearch {
 public:
  EntrySearch(Instructions& instructions, Callees& callees, uint64_t pc, bool is_exact,
              const absl::flat_hash_set<uint64_t>& same_frame)
      : instructions_(instructions),
        machine_(instructions.machine()),
        callees_(callees),
        pc_(pc),
        is_exact_(is_exact),
        same_frame_(same_frame) {}

  // The middle of a function can pass for the start of one without a frame, and the middle of a
  // prologue for one with a smaller frame. So an earlier start that leads through it is better.
  std::optional<arch::Rule> Run() {
    Reading best;
    const uint64_t step = machine_.instruction_alignment;
    for (uint64_t start = pc_; pc_ - start <= kFarthestEntry && budget_ > 0; start -= step) {
      if (instructions_.code().At(start).empty()) break;
      if (best.is_convincing() && best_start_ - start > kLongestPrologue) break;
      if (!MayStartFunction(start)) continue;
      Reading reading = ReadFrom(start);
      const bool is_better = !best.rule || (reading.has_frame && reading.passes_best) ||
                             (reading.is_convincing() && !best.is_convincing());
      if (!reading.rule || !is_better) continue;
      best = std::move(reading);
      best_start_ = start;
    }
    return best.rule;
  }

 private:
  bool MayStartFunction(uint64_t address) {
    constexpr size_t kLongestEnd = 10;  // Padding is longer only by prefixes.
    const arch::Instruction first = instructions_.At(address);
    if (first.flow == arch::Flow::kStop || (first.flow == arch::Flow::kPadding && address != pc_)) {
      return false;
    }
    return instructions_.At(address - std::max<int>(2, machine_.instruction_alignment)).size == 0 ||
           instructions_.AnyEndsAt(address, kLongestEnd, [](const arch::Instruction& last) {
             return last.flow != arch::Flow::kNext && last.flow != arch::Flow::kBranch;
           });
  }

  // Whether the function can be in this state, if the walk began at its start.
  bool IsPossible(Walk& walk, const Callee& callee, Reading& reading) const {
    const State& state = walk.state();
    const arch::Instruction& instruction = walk.instruction();
    const Value entry_sp = Value::Initial(machine_.sp);
    const Value sp = state.registers[machine_.sp];
    const std::optional<int64_t> depth = entry_sp.Above(sp);
    if (depth.value_or(0) < 0) return false;
    if (instruction.flow == arch::Flow::kReturn) return depth == 0;
    for (uint32_t left = machine_.preserved_registers & ~state.saved; left != 0; left &= left - 1) {
      const int reg = std::countr_zero(left);
      if (reg != machine_.sp && state.registers[reg] != Value::Initial(reg)) return false;
    }
    if (!instruction.is_call()) return true;
    if (machine_.has_link_register()) return (state.saved >> machine_.return_column & 1) != 0;
    const bool is_aligned = MayBeAlignedAlike(sp, entry_sp.Plus(machine_.word_size));
    // A compiler aligns the stack only for the callees that need it, if it knows them.
    const bool is_thunk = callee.returns == Callee::Returns::kYes && machine_.word_size == 4;
    if (!is_thunk && !reading.rule) reading.is_aligned &= is_aligned;
    return is_aligned || callee.returns == Callee::Returns::kYes;
  }

  std::optional<arch::Rule> RuleAt(Walk& walk) const {
    State state = walk.state();
    if (!is_exact_ || walk.address() != pc_) walk.interpreter().Call(state);
    return RuleFromEntry(walk.interpreter(), state);
  }

  Reading ReadFrom(uint64_t start) {
    constexpr int kCheckedBeyond = 64;  // Instructions after the address, which can refute a start.
    Reading reading;
    Reading joined;
    int left = kEntryBudget;
    Walk walk(instructions_, start, std::min(kEntryBudget, budget_));
    budget_ -= walk.budget_left();
    while (left-- > 0 && walk.Next()) {
      const State& state = walk.state();
      const arch::Instruction& instruction = walk.instruction();
      const Callee callee = callees_.Of(instruction);
      if (!IsPossible(walk, callee, reading)) {
        walk.EndPath();
        if (state.calls == 0) left = 0, reading = joined = {};
        continue;
      }
      walk.Pass(callee);
      reading.passes_best |= walk.address() == best_start_ && state.calls == 0;
      const bool has_frame = state.registers[machine_.sp] != Value::Initial(machine_.sp);
      const bool is_there = is_exact_
                                ? walk.address() == pc_
                                : instruction.is_call() && walk.address() + instruction.size == pc_;
      if (is_there && !reading.rule) {
        reading.rule = RuleAt(walk);
        reading.has_frame = has_frame;
        left = kCheckedBeyond;
      } else if (has_frame && !joined.rule && same_frame_.contains(walk.address())) {
        joined = {.rule = RuleAt(walk),
                  .has_frame = true,
                  .is_aligned = reading.is_aligned,
                  .passes_best = reading.passes_best};
      }
    }
    budget_ += walk.budget_left();
    return reading.rule ? reading : joined;
  }

  Instructions& instructions_;
  const arch::Machine& machine_;
  Callees& callees_;
  const uint64_t pc_;
  const bool is_exact_;
  const absl::flat_hash_set<uint64_t>& same_frame_;
  uint64_t best_start_ = 0;
  int budget_ = kSearchBudget;
};

}  // namespace

std::optional<arch::Rule> RuleFromFunctionStart(Instructions& instructions, Callees& callees,
                                                uint64_t pc, bool is_exact,
                                                const absl::flat_hash_set<uint64_t>& same_frame) {
  return EntrySearch(instructions, callees, pc, is_exact, same_frame).Run();
}

}  // namespace unwindfs::analysis
