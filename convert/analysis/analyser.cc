#include "convert/analysis/analyser.h"

#include <utility>

#include "convert/analysis/entry_search.h"
#include "convert/analysis/frame_rule.h"
#include "convert/analysis/roots.h"
#include "convert/analysis/walk.h"

namespace unwindfs::analysis {
namespace {

// A jump through a pointer leaves the function if a saved register has just been restored.
bool HasRestoredRegister(const Interpreter& interpreter, const State& state) {
  const arch::Machine& machine = interpreter.machine();
  const Value sp = state.registers[machine.sp];
  for (unsigned reg = 0; reg < machine.register_count; ++reg) {
    if (!machine.Preserves(reg) && reg != machine.return_column) continue;
    const std::optional<Value> slot = interpreter.SlotOf(state.registers[reg]);
    if (slot && slot->Above(sp).value_or(0) < 0) return true;
  }
  return false;
}

}  // namespace

// What is left of a function undoes its frame, so the state at its return is the caller's.
std::optional<arch::Rule> Analyser::WalkToReturn(uint64_t pc, bool is_exact, AtJump at_jump) {
  constexpr int kBudget = 32 << 10;
  const uint8_t sp = instructions_.machine().sp;
  same_frame_.clear();
  has_met_jump_ = false;
  Walk walk(instructions_, pc, kBudget);
  if (!is_exact) {
    const Callee callee = callees_.Before(pc);
    if (callee.returns == Callee::Returns::kNever) return std::nullopt;
    walk.StartAfter(callee);
  }
  while (walk.Next()) {
    const State& state = walk.state();
    const arch::Flow flow = walk.instruction().flow;
    const std::optional<int64_t> popped = state.registers[sp].Above(Value::Initial(sp));
    if (popped == 0) same_frame_.push_back(walk.address());
    const bool is_jump =
        flow == arch::Flow::kIndirectJump && instructions_.SomeCasesOf(walk.address()).empty();
    if (flow == arch::Flow::kReturn || flow == arch::Flow::kTailJump ||
        (is_jump && (HasRestoredRegister(walk.interpreter(), state) ||
                     (at_jump == AtJump::kFallThrough && popped > 0)))) {
      State last = state;
      walk.interpreter().Execute(walk.instruction(), last);
      has_undone_frame_ = HasRestoredRegister(walk.interpreter(), last);
      if (auto rule = RuleFromExit(walk.interpreter(), last)) return rule;
    }
    has_met_jump_ |= is_jump;
    if (is_jump && at_jump == AtJump::kFallThrough) walk.FallThrough();
    walk.Pass(callees_.Of(walk));
  }
  return std::nullopt;
}

std::optional<arch::Rule> Analyser::RuleByReturn(ElfAddr address) {
  return WalkToReturn(Raw(address), true, AtJump::kEnd);
}

// What follows a computed goto is mostly another of its targets, with the same frame. But after the
// last of those, as after a thunk, comes another function, which restores only what it has saved.
std::optional<arch::Rule> Analyser::RuleWithoutReturn(uint64_t pc, bool is_exact) {
  EntrySearch search(instructions_, callees_, pc, is_exact, same_frame_);
  if (!has_met_jump_) return search.FromLikeliestStart(false, std::nullopt);
  if (auto rule = is_exact ? search.FromNearbyWholeFunction() : std::nullopt) return rule;
  std::optional<arch::Rule> onward = WalkToReturn(pc, is_exact, AtJump::kFallThrough);
  if (onward && has_undone_frame_) return onward;
  return search.FromLikeliestStart(is_exact, std::move(onward));
}

// The readings, in the order in which they are tried:
//
//   1. From the entry point, or from a clone system call: the roots of a program and of a thread.
//   2. From the address to a return, by the path with the fewest calls, through tail calls and jump
//      tables. This answers for nearly everything.
//   3. On past an indirect jump: computed gotos, as in interpreters.
//   4. From the start of the function, which is searched for: functions that never return.
//   5. On through its loose code: its other computed gotos, and on 64-bit machines landing pads.
//   6. On x86, from the start of the function that jumps there, up to 32 MiB away: cold parts.
//
// A path is dropped if it breaks the ABI, as one does that runs on past a call that never returns.
// An i386 callee that cannot be read is taken to have popped a struct's address if only that keeps
// the stack aligned.
std::optional<arch::Rule> Analyser::RuleAt(ElfAddr address, bool is_exact) {
  const arch::Machine& machine = instructions_.machine();
  const uint64_t pc = Raw(address) + (is_exact ? 0 : 1);
  if (is_exact ? instructions_.At(pc).flow == arch::Flow::kStop
               : !machine.follows_call(instructions_.code(), ElfAddr{pc})) {
    return std::nullopt;
  }
  const AfterClone place = PlaceAfterClone(instructions_, Raw(address));
  if (place == AfterClone::kChild ||
      RunsFromEntryPoint(instructions_, callees_, entry_, Raw(address))) {
    return arch::Rule{.kind = arch::RuleKind::kRoot};
  }
  if (std::optional<arch::Rule> rule = WalkToReturn(pc, is_exact, AtJump::kEnd)) {
    if (place == AfterClone::kNo) return rule;
    return machine.CloneRule(*rule);
  }
  return RuleWithoutReturn(pc, is_exact);
}

std::optional<int64_t> Analyser::FramePointerHeight(ElfAddr address, bool is_exact) {
  return EntrySearch(instructions_, callees_, Raw(address) + (is_exact ? 0 : 1), is_exact, {})
      .FramePointerHeight();
}

bool Analyser::MayLeadTo(ElfAddr return_address, std::optional<ElfAddr> address) {
  return callees_.MayLeadTo(Raw(return_address),
                            address ? std::optional(Raw(*address)) : std::nullopt);
}

}  // namespace unwindfs::analysis
