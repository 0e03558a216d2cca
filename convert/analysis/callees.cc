#include "convert/analysis/callees.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace unwindfs::analysis {
namespace {

constexpr size_t kLongestIndirectCall = 7;  // Less the prefixes of one that is as long.

}  // namespace

Callee Callees::TargetOf(const arch::Instruction& call) {
  if (call.is_into_kernel) return {Callee::Returns::kYes};
  if (call.flow != arch::Flow::kCall) return {};
  const auto [entry, is_new] = callees_.try_emplace(call.target);
  if (is_new) entry->second = Examine(call.target);
  return entry->second;
}

Callee Callees::Of(const Walk& walk) {
  const arch::Instruction& call = walk.instruction();
  return call.is_call() ? Returning(TargetOf(call), walk.address() + call.size) : Callee();
}

Callee Callees::Before(uint64_t return_address) {
  if (instructions_.AnyEndsAt(return_address, kLongestIndirectCall,
                              [](const auto& call) { return call.is_into_kernel; })) {
    return {Callee::Returns::kYes};
  }
  const std::optional<uint64_t> target = TargetBefore(return_address);
  return Returning(target ? TargetOf({.flow = arch::Flow::kCall, .target = *target}) : Callee(),
                   return_address);
}

// Adds what a callee that could not be read has popped.
Callee Callees::Returning(Callee callee, uint64_t return_address) {
  const uint8_t popped = instructions_.machine().popped_for_struct;
  if (popped == 0 || callee.returns != Callee::Returns::kPerhaps) return callee;
  const auto [entry, is_new] = follows_struct_.try_emplace(return_address);
  if (is_new) entry->second = ShowsStructWasReturned(return_address);
  if (entry->second) callee.popped_bytes = popped;
  return callee;
}

// The stack was aligned at the call, and is again at the next such call, at a computed goto, or
// after a return. A function that follows a call which never returns is out of step the other way.
bool Callees::ShowsStructWasReturned(uint64_t return_address) {
  constexpr int kBudget = 1024;
  const arch::Machine& machine = instructions_.machine();
  bool has_arguments = false;  // Assembly that only pops its registers need not be aligned.
  uint32_t in_use = 0;         // The saved registers that are used, and not restored since.
  for (Walk walk(instructions_, return_address, kBudget); walk.Next();) {
    const arch::Instruction& instruction = walk.instruction();
    has_arguments |= instruction.effect_count == 1 && instruction.all_effects[0].reg == machine.sp;
    in_use |= instruction.addressing & machine.preserved_registers & ~(1U << machine.sp);
    for (const arch::Effect& effect : instruction.effects()) {
      if (effect.kind == arch::Effect::Kind::kLoad && effect.base == machine.sp) {
        in_use &= ~(1U << effect.reg);
      }
    }
    const Callee callee = TargetOf(instruction);
    walk.Pass(callee);
    const bool is_exit =
        instruction.flow == arch::Flow::kReturn || instruction.flow == arch::Flow::kTailJump;
    const bool is_in_frame =
        (instruction.is_call() && callee.returns == Callee::Returns::kPerhaps) ||
        (instruction.flow == arch::Flow::kIndirectJump && in_use != 0);
    const std::optional<int64_t> moved =
        walk.state().registers[machine.sp].Above(Value::Initial(machine.sp));
    if (!moved || (!is_exit && !is_in_frame)) continue;
    const int64_t total = *moved + machine.popped_for_struct + (is_exit ? machine.word_size : 0);
    return (has_arguments || !is_exit) && total % arch::kStackAlignment == 0;
  }
  return false;
}

bool Callees::CannotStartFunction(uint64_t address) {
  constexpr int kBudget = 64;
  const arch::Machine& machine = instructions_.machine();
  const Value entry_sp = Value::Initial(machine.sp);
  for (Walk walk(instructions_, address, kBudget); walk.Next() && walk.state().calls == 0;) {
    const State& state = walk.state();
    if (BreaksCallersFrame(machine, state)) return true;
    const uint32_t callers = machine.preserved_registers & ~state.saved & ~(1U << machine.sp);
    if ((walk.instruction().addressing & callers) != 0) return true;
    if (!walk.instruction().is_call()) continue;
    const Callee callee = TargetOf(walk.instruction());
    walk.Pass(callee);
    if (machine.has_link_register()) return (state.saved >> machine.return_column & 1) == 0;
    if (callee.returns != Callee::Returns::kPerhaps) continue;
    return !MayBeAlignedAlike(state.registers[machine.sp], entry_sp.Plus(machine.word_size));
  }
  return false;
}

std::optional<uint64_t> Callees::TargetBefore(uint64_t return_address) {
  const size_t size = instructions_.machine().direct_call_size;
  const arch::Instruction call = instructions_.At(return_address - size);
  const bool is_direct = call.flow == arch::Flow::kCall && call.size == size &&
                         !instructions_.code().At(call.target).empty();
  return is_direct ? std::optional(call.target) : std::nullopt;
}

// Its own calls are taken to return. A path that runs on from one that does not comes to the end of
// some other function, with this one's frame still on the stack.
Callee Callees::Examine(uint64_t function) {
  constexpr int kBudget = 1024;
  const uint8_t sp = instructions_.machine().sp;
  bool may_return = false;
  bool is_straight = !instructions_.machine().has_link_register();
  Walk walk(instructions_, function, kBudget);
  while (walk.Next()) {
    const arch::Flow flow = walk.instruction().flow;
    const State& state = walk.state();
    const std::optional<int64_t> depth = Value::Initial(sp).Above(state.registers[sp]);
    if (flow == arch::Flow::kReturn && depth == 0) {
      Callee callee{Callee::Returns::kYes, walk.instruction().popped_bytes};
      for (unsigned reg = 0; is_straight && reg < instructions_.machine().register_count; ++reg) {
        if (state.registers[reg] == Value::Initial(reg))
          callee.kept_registers |= uint64_t{1} << reg;
      }
      return callee;
    }
    is_straight &= flow == arch::Flow::kNext;
    if (flow == arch::Flow::kReturn || flow == arch::Flow::kTailJump) {
      may_return |= depth.value_or(0) == 0 || state.calls == 0;
      // Its own callees may have popped more than this walk knows.
      may_return |= instructions_.machine().popped_for_struct > 0 &&
                    !MayBeAlignedAlike(state.registers[sp], state.sp_at_call);
    }
    may_return |= flow == arch::Flow::kIndirectJump;
    if (walk.instruction().is_call()) {
      // Calls of its own need not be aligned, since the depth at the end is the better test.
      const bool is_aligned = MayBeAlignedAlike(state.registers[sp], state.sp_at_call);
      walk.Pass({is_aligned ? Callee::Returns::kPerhaps : Callee::Returns::kYes});
    }
  }
  return {may_return || walk.budget_left() == 0 ? Callee::Returns::kPerhaps
                                                : Callee::Returns::kNever};
}

// Calls that never return are mostly before padding, or far away among other unlikely code.
bool Callees::MayEndFunction(uint64_t return_address, uint64_t function) {
  constexpr uint64_t kLargeFunction = 16 << 10;
  return return_address - function > kLargeFunction ||
         instructions_.At(return_address).flow == arch::Flow::kPadding;
}

Callees::Reach Callees::ReachOf(uint64_t function) {
  constexpr size_t kMostInstructions = 1 << 15;
  std::vector<std::pair<uint64_t, uint64_t>> runs;
  absl::flat_hash_set<uint64_t> visited;
  uint64_t end = function;
  for (std::vector<uint64_t> waiting = {function}; !waiting.empty();) {
    const uint64_t start = waiting.back();
    waiting.pop_back();
    uint64_t at = start;
    while (visited.insert(at).second) {
      const arch::Instruction instruction = instructions_.At(at);
      const arch::Flow flow = instruction.flow;
      if (flow == arch::Flow::kIndirectJump || flow == arch::Flow::kTailJump ||
          visited.size() > kMostInstructions) {
        return {.is_anywhere = true};
      }
      at += instruction.size;
      if (flow == arch::Flow::kJump || flow == arch::Flow::kBranch) {
        waiting.push_back(instruction.target);
      }
      if (flow == arch::Flow::kJump || flow == arch::Flow::kReturn || flow == arch::Flow::kStop ||
          (instruction.is_call() && MayEndFunction(at, function) &&
           TargetOf(instruction).returns == Callee::Returns::kNever)) {
        break;
      }
    }
    if (at > start) runs.emplace_back(start, at);
    if (!waiting.empty()) continue;
    // Only an exception leads to a function's landing pads.
    end = instructions_.FirstUnknown(end, [&](uint64_t each) { return visited.contains(each); });
    if (!visited.contains(end) && CannotStartFunction(end)) waiting.push_back(end);
  }
  std::ranges::sort(runs);
  Reach reach;
  for (const auto& run : runs) {
    if (reach.ranges.empty() || reach.ranges.back().second < run.first) reach.ranges.push_back(run);
    reach.ranges.back().second = std::max(reach.ranges.back().second, run.second);
  }
  return reach;
}

bool Callees::MayLeadTo(uint64_t return_address, std::optional<uint64_t> address) {
  const std::optional<uint64_t> target = TargetBefore(return_address);
  if (!target) {
    return instructions_.AnyEndsAt(return_address, kLongestIndirectCall, [](const auto& call) {
      return call.flow == arch::Flow::kIndirectCall;
    });
  }
  const auto [entry, is_new] = reaches_.try_emplace(*target);
  if (is_new) entry->second = ReachOf(*target);
  const Reach& reach = entry->second;
  if (reach.is_anywhere || !address) return reach.is_anywhere;
  const auto after = std::ranges::upper_bound(reach.ranges, std::pair(*address, UINT64_MAX));
  return after != reach.ranges.begin() && *address < std::prev(after)->second;
}

}  // namespace unwindfs::analysis
