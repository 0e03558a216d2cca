#include "convert/analysis/frame_rule.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "convert/analysis/walk.h"

namespace unwindfs::analysis {
namespace {

// The caller's values, in terms of the registers and memory of the frame that a rule is for.
struct CallerValues {
  Value cfa;
  Value return_address;
  std::array<Value, arch::kRegisterCount> registers;
};

// The bytes between a function's first stack pointer and its CFA.
int ReturnAddressBytes(const arch::Machine& machine) {
  return machine.has_link_register() ? 0 : machine.word_size;
}

bool IsToBeRecovered(const arch::Machine& machine, const CallerValues& caller, unsigned reg) {
  return machine.Preserves(reg) && reg != machine.sp &&
         caller.registers[reg] != Value::Initial(reg);
}

std::optional<arch::Rule> AsOffsetsRule(const Interpreter& interpreter,
                                        const CallerValues& caller) {
  const arch::Machine& machine = interpreter.machine();
  const auto offset_of = [&](Value value) -> std::optional<int16_t> {
    const std::optional<int64_t> offset =
        interpreter.SlotOf(value).value_or(Value()).Above(caller.cfa);
    return offset && std::in_range<int16_t>(*offset) ? std::optional<int16_t>(*offset)
                                                     : std::nullopt;
  };
  const std::optional<int16_t> return_offset = offset_of(caller.return_address);
  if (!return_offset || caller.cfa.term >= arch::kRegisterCount || caller.cfa.vectors != 0) {
    return std::nullopt;
  }
  arch::Rule rule{.kind = arch::RuleKind::kOffsets,
                  .cfa_register = static_cast<uint8_t>(caller.cfa.term),
                  .return_offset = *return_offset,
                  .cfa_offset = caller.cfa.offset};
  for (unsigned reg = 0; reg < machine.register_count; ++reg) {
    if (!IsToBeRecovered(machine, caller, reg)) continue;
    const std::optional<int16_t> offset = offset_of(caller.registers[reg]);
    if (!offset) return std::nullopt;
    rule.saved_mask |= 1U << reg;
    rule.saved_offsets[reg] = *offset;
  }
  return rule;
}

// An empty expression has no value, so the register is lost.
arch::Recovery RecoveryOf(const Interpreter& interpreter, uint8_t target, Value value) {
  const std::optional<Value> slot = interpreter.SlotOf(value);
  return {
      .target = target,
      .is_value = !slot,
      .expression = interpreter.ExpressionOf(slot.value_or(value)).value_or(arch::Expression())};
}

std::optional<arch::Rule> AsRule(const Interpreter& interpreter, const CallerValues& caller) {
  if (auto rule = AsOffsetsRule(interpreter, caller)) return rule;
  arch::Rule rule{.kind = arch::RuleKind::kExpressions,
                  .cfa = interpreter.ExpressionOf(caller.cfa).value_or(arch::Expression()),
                  .recoveries = {RecoveryOf(interpreter, arch::Recovery::kReturnAddress,
                                            caller.return_address)}};
  if (rule.cfa.empty() || rule.recoveries[0].expression.empty()) return std::nullopt;
  for (uint8_t reg = 0; reg < interpreter.machine().register_count; ++reg) {
    if (!IsToBeRecovered(interpreter.machine(), caller, reg)) continue;
    rule.recoveries.push_back(RecoveryOf(interpreter, reg, caller.registers[reg]));
  }
  return rule;
}

// States the values of a walk from a function's entry in terms of the place that it has come to.
class FrameInverse {
 public:
  FrameInverse(const Interpreter& interpreter, const State& state)
      : machine_(interpreter.machine()),
        state_(state),
        stores_(interpreter.LiveStores(state)),
        here_(machine_) {
    // Other paths may have moved the stack pointer by a variable, but not a frame pointer.
    const bool has_frame_pointer = std::ranges::any_of(stores_, [&](const auto& store) {
      return store.address == state.registers[machine_.fp] &&
             store.value == Value::Initial(machine_.fp);
    });
    if (has_frame_pointer) bases_.push_back(machine_.fp);
    bases_.push_back(machine_.sp);
    for (uint8_t reg = 0; reg < machine_.register_count; ++reg) bases_.push_back(reg);
  }

  std::optional<arch::Rule> Rule() {
    const Value entry_sp = Value::Initial(machine_.sp);
    entry_sp_ = FromRegister(entry_sp);
    for (const Interpreter::Store& store : stores_) {
      if (const auto above = entry_sp.Above(store.value); above && !entry_sp_.is_known()) {
        entry_sp_ = WordAt(store.address).Plus(*above);
      }
    }
    CallerValues caller{.cfa = entry_sp_.Plus(ReturnAddressBytes(machine_)),
                        .return_address = machine_.has_link_register()
                                              ? Saved(machine_.return_column)
                                              : WordAt(entry_sp)};
    for (uint8_t reg = 0; reg < machine_.register_count; ++reg) {
      if (machine_.Preserves(reg)) caller.registers[reg] = Saved(reg);
    }
    return AsRule(here_, caller);
  }

 private:
  Value FromRegister(Value value) const {
    for (const uint8_t reg : bases_) {
      const Value& held = state_.registers[reg];
      if (!value.is_known() || held.term != value.term) continue;
      return Value::Initial(reg).Plus(int64_t{value.offset} - held.offset,
                                      value.vectors - held.vectors);
    }
    return {};
  }

  Value WordAt(Value address) {
    const bool is_from_entry = address.term == machine_.sp && entry_sp_.is_known();
    return here_.Load(Interpreter::Start(), is_from_entry
                                                ? entry_sp_.Plus(address.offset, address.vectors)
                                                : FromRegister(address));
  }

  // A slot comes first, since another path may have changed the register. An epilogue pops it.
  Value Saved(uint8_t reg) {
    const Value initial = Value::Initial(reg);
    const bool is_held = state_.registers[reg] == initial;
    for (const Interpreter::Store& store : stores_) {
      const bool is_popped = store.address.Above(state_.registers[machine_.sp]).value_or(0) < 0;
      if (store.value == initial && !(is_held && is_popped)) return WordAt(store.address);
    }
    return is_held ? initial : Value();
  }

  const arch::Machine& machine_;
  const State& state_;
  const std::vector<Interpreter::Store> stores_;
  Interpreter here_;
  std::vector<uint8_t> bases_;  // The registers to state an address by, best first.
  Value entry_sp_;
};

}  // namespace

std::optional<arch::Rule> RuleFromExit(Interpreter& interpreter, const State& state) {
  const arch::Machine& machine = interpreter.machine();
  const Value sp = state.registers[machine.sp];
  const CallerValues caller{.cfa = sp.Plus(ReturnAddressBytes(machine)),
                            .return_address = machine.has_link_register()
                                                  ? state.registers[machine.return_column]
                                                  : interpreter.Load(state, sp),
                            .registers = state.registers};
  if (sp.Above(Value::Initial(machine.sp)).value_or(0) < 0) return std::nullopt;
  if (state.calls > 0) {
    // A function that begins after a call that never returns is out of step by a return address.
    if (!MayBeAlignedAlike(caller.cfa, state.sp_at_call)) return std::nullopt;
    for (unsigned reg = 0; reg < machine.register_count; ++reg) {
      if (machine.Preserves(reg) && !state.registers[reg].is_known()) return std::nullopt;
    }
  }
  return AsRule(interpreter, caller);
}

std::optional<arch::Rule> RuleFromEntry(const Interpreter& interpreter, const State& state) {
  return FrameInverse(interpreter, state).Rule();
}

}  // namespace unwindfs::analysis
