#include "convert/analysis/symbolic_state.h"

#include <absl/container/flat_hash_set.h>
#include <dwarf.h>

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

namespace unwindfs::analysis {

Value Value::Plus(int64_t bytes, int64_t more_vectors) const {
  bytes += offset;
  more_vectors += vectors;
  if (!is_known() || !std::in_range<int32_t>(bytes) || !std::in_range<int16_t>(more_vectors)) {
    return {};
  }
  return {term, static_cast<int16_t>(more_vectors), static_cast<int32_t>(bytes)};
}

std::optional<int64_t> Value::Above(const Value& other) const {
  if (!is_known() || term != other.term || vectors != other.vectors) return std::nullopt;
  return int64_t{offset} - other.offset;
}

State Interpreter::Start() {
  State state;
  for (unsigned reg = 0; reg < arch::kRegisterCount; ++reg) {
    state.registers[reg] = Value::Initial(reg);
  }
  return state;
}

Value Interpreter::NewTerm(Value slot) {
  const size_t term = Value::kFirstMade + terms_.size();
  if (term > UINT16_MAX) return {};
  terms_.push_back(slot);
  return {.term = static_cast<uint16_t>(term)};
}

bool Interpreter::IsOnStack(const State& state, Value address) const {
  return address.is_known() &&
         (address.term == machine_.sp || address.term == state.registers[machine_.sp].term ||
          address.term == state.registers[machine_.fp].term);
}

// What is pushed can be popped again, wherever the stack pointer has gone.
void Interpreter::Set(State& state, unsigned reg, Value value) {
  if (reg == machine_.sp) state.has_moved_sp = true;
  state.registers[reg] = reg == machine_.sp && !value.is_known() ? NewTerm({}) : value;
}

void Interpreter::Call(State& state, uint64_t kept_registers) const {
  for (unsigned reg = 0; reg < machine_.register_count; ++reg) {
    if (!machine_.Preserves(reg) && (kept_registers >> reg & 1) == 0) state.registers[reg] = {};
  }
}

Value Interpreter::Load(const State& state, Value address) {
  if (!address.is_known()) return {};
  if (IsOnStack(state, address)) {
    for (uint32_t at = state.last_store; at != 0; at = stores_[at].previous) {
      if (stores_[at].address == address) return stores_[at].value;
    }
  }
  return NewTerm(address);
}

void Interpreter::Execute(const arch::Instruction& instruction, State& state) {
  using Kind = arch::Effect::Kind;
  const auto value_of = [&state](uint8_t reg, Value otherwise) {
    return reg != arch::kNoRegister ? state.registers[reg] : otherwise;
  };
  for (const arch::Effect& effect : instruction.effects()) {
    const Value operand =
        value_of(effect.base, {.term = Value::kZero}).Plus(effect.offset, effect.vectors);
    if (effect.kind == Kind::kSet) {
      Set(state, effect.reg, operand);
    } else if (effect.kind == Kind::kLoad) {
      Set(state, effect.reg, Load(state, operand));
    } else if (effect.kind != Kind::kStore) {
      const int64_t sign = effect.kind == Kind::kAdd ? 1 : -1;
      const Value sum =
          state.registers[effect.reg].Plus(sign * operand.offset, sign * operand.vectors);
      Set(state, effect.reg, operand.term == Value::kZero ? sum : Value());
    } else if (IsOnStack(state, operand)) {
      const Value value = value_of(effect.reg, {});
      if (value.term < arch::kRegisterCount && value.offset == 0) state.saved |= 1U << value.term;
      stores_.push_back({operand, value, state.last_store});
      state.last_store = stores_.size() - 1;
    }
  }
  for (uint32_t left = instruction.clobbered; left != 0; left &= left - 1) {
    Set(state, std::countr_zero(left), {});
  }
}

std::optional<Value> Interpreter::SlotOf(Value value) const {
  if (value.term < Value::kFirstMade || value != Value{.term = value.term}) return std::nullopt;
  const Value slot = terms_[value.term - Value::kFirstMade];
  return slot.is_known() ? std::optional(slot) : std::nullopt;
}

std::optional<arch::Expression> Interpreter::ExpressionOf(Value value) const {
  constexpr size_t kMostLoads = 2;  // A realigned frame's registers are behind a saved pointer.
  std::vector<Value> values = {value};
  while (values.back().term >= Value::kFirstMade && values.size() <= kMostLoads) {
    values.push_back(terms_[values.back().term - Value::kFirstMade]);
  }
  if (values.back().term >= arch::kRegisterCount) return std::nullopt;
  arch::Expression expression;
  for (auto each = values.rbegin(); each != values.rend(); ++each) {
    const auto offset = static_cast<uint64_t>(int64_t{each->offset});
    if (expression.empty()) {
      expression.push_back({DW_OP_bregx, each->term, offset});
    } else {
      expression.insert(expression.end(), {{DW_OP_deref}, {DW_OP_plus_uconst, offset}});
    }
    if (each->vectors == 0) continue;
    expression.insert(expression.end(), {{DW_OP_bregx, machine_.constant_register->number},
                                         {DW_OP_constu, static_cast<uint64_t>(8 * each->vectors)},
                                         {DW_OP_mul},
                                         {DW_OP_plus}});
  }
  return expression;
}

std::vector<Interpreter::Store> Interpreter::LiveStores(const State& state) const {
  std::vector<Store> live;
  absl::flat_hash_set<std::tuple<uint16_t, int16_t, int32_t>> seen;
  for (uint32_t at = state.last_store; at != 0; at = stores_[at].previous) {
    const Value& address = stores_[at].address;
    if (seen.insert({address.term, address.vectors, address.offset}).second) {
      live.push_back(stores_[at]);
    }
  }
  std::reverse(live.begin(), live.end());
  return live;
}

}  // namespace unwindfs::analysis
