#include "convert/analysis/analyser.h"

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
std::optional<arch::Rule> Analyser::WalkToReturn(uint64_t pc, bool is_exact) {
  same_frame_.clear();
  constexpr int kBudget = 32 << 10;
  const uint8_t sp = instructions_.machine().sp;
  Walk walk(instructions_, pc, kBudget);
  if (!is_exact) {
    const Callee callee = callees_.Before(pc);
    if (callee.returns == Callee::Returns::kNever) return std::nullopt;
    walk.StartAfter(callee);
  }
  while (walk.Next()) {
    const State& state = walk.state();
    const arch::Flow flow = walk.instruction().flow;
    if (state.registers[sp] == Value::Initial(sp)) same_frame_.push_back(walk.address());
    if (flow == arch::Flow::kReturn || flow == arch::Flow::kTailJump ||
        (flow == arch::Flow::kIndirectJump && HasRestoredRegister(walk.interpreter(), state) &&
         instructions_.SomeCasesOf(walk.address()).empty())) {
      if (auto rule = RuleFromExit(walk.interpreter(), state)) return rule;
    }
    walk.Pass(callees_.Of(walk.instruction()));
  }
  return std::nullopt;
}

std::optional<arch::Rule> Analyser::RuleByReturn(ElfAddr address) {
  return WalkToReturn(Raw(address), true);
}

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
  if (std::optional<arch::Rule> rule = WalkToReturn(pc, is_exact)) {
    if (place == AfterClone::kNo) return rule;
    return machine.CloneRule(*rule);
  }
  return RuleFromFunctionStart(instructions_, callees_, pc, is_exact,
                               {same_frame_.begin(), same_frame_.end()});
}

bool Analyser::MayLeadTo(ElfAddr return_address, std::optional<ElfAddr> address) {
  return callees_.MayLeadTo(Raw(return_address),
                            address ? std::optional(Raw(*address)) : std::nullopt);
}

}  // namespace unwindfs::analysis
