// Runs instructions without their data. Each register is known as a term plus a constant, where a
// term is what some register held at the start, or a word that was then in memory.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "convert/arch/instruction.h"
#include "convert/arch/machine.h"
#include "convert/arch/rule.h"

namespace unwindfs::analysis {

struct Value {
  // Terms below kRegisterCount are the registers at the start. Those from kFirstMade on belong to
  // an Interpreter.
  static constexpr uint16_t kUnknown = arch::kRegisterCount;
  static constexpr uint16_t kZero = kUnknown + 1;
  static constexpr uint16_t kFirstMade = kZero + 1;

  uint16_t term = kUnknown;
  int16_t vectors = 0;
  int32_t offset = 0;

  static Value Initial(unsigned reg) { return {.term = static_cast<uint16_t>(reg)}; }
  bool is_known() const { return term != kUnknown; }
  Value Plus(int64_t bytes, int64_t more_vectors = 0) const;
  // In bytes, if that is a constant.
  std::optional<int64_t> Above(const Value& other) const;

  bool operator==(const Value&) const = default;
};

// Where one path has got to. It is cheap to copy.
struct State {
  std::array<Value, arch::kRegisterCount> registers;
  uint32_t last_store = 0;
  uint32_t saved = 0;  // The registers whose first values have been stored.
  bool has_moved_sp = false;
  uint32_t calls = 0;  // Those that the path has passed and that are not known to return.
  Value sp_at_call;    // At the first of them.
};

// Owns what the states of one walk share. Only stores to the stack are remembered.
class Interpreter {
 public:
  struct Store {
    Value address;
    Value value;
    uint32_t previous = 0;  // On its path, or 0.
  };

  explicit Interpreter(const arch::Machine& machine) : machine_(machine) {}

  const arch::Machine& machine() const { return machine_; }
  static State Start();

  void Execute(const arch::Instruction& instruction, State& state);
  void Set(State& state, unsigned reg, Value value);
  // Forgets the registers that a callee may change.
  void Call(State& state, uint64_t kept_registers = 0) const;
  Value Load(const State& state, Value address);

  // The address from which the value was loaded, if it is a word that was in memory at the start.
  std::optional<Value> SlotOf(Value value) const;
  // In terms of the registers and memory at the start. Nothing if it cannot be stated so.
  std::optional<arch::Expression> ExpressionOf(Value value) const;
  // The path's stores that no later one has overwritten, oldest first.
  std::vector<Store> LiveStores(const State& state) const;

 private:
  Value NewTerm(Value slot);
  bool IsOnStack(const State& state, Value address) const;

  const arch::Machine& machine_;
  // For each term that was made: its slot, or an unknown value for a stack pointer that was aligned
  // or moved by a variable.
  std::vector<Value> terms_;
  std::vector<Store> stores_{1};
};

}  // namespace unwindfs::analysis
