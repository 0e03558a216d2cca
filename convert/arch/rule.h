// How to get from a frame at one address to its caller's: a row of CFI, made flat. The CFA is the
// value that the stack pointer had before the call.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace unwindfs::arch {

// No machine has more general registers than this.
inline constexpr unsigned kRegisterCount = 32;

// One step of a DWARF expression. Every register access is a DW_OP_bregx, every constant a
// DW_OP_constu, and the operand of a branch is the index of its target.
struct Operation {
  uint8_t code = 0;
  uint64_t operand = 0;
  uint64_t offset = 0;  // For DW_OP_bregx.

  bool operator==(const Operation&) const = default;
};
using Expression = std::vector<Operation>;

// Where one of the caller's registers is.
struct Recovery {
  static constexpr uint8_t kReturnAddress = kRegisterCount;

  uint8_t target = 0;     // A register, or kReturnAddress.
  bool is_value = false;  // Otherwise the expression gives the address that holds the value.
  Expression expression;

  bool operator==(const Recovery&) const = default;
};

enum class RuleKind : uint8_t {
  kOffsets,       // Nearly every rule: CFA = register + offset, and saved values at CFA + offset.
  kExpressions,   // Any other that CFI can state.
  kFramePointer,  // JIT code.
  kCompatVdso,    // The vdso of a 32-bit task, when perf saved no image of it.
  kRoot,
  kNoBinary,
  kNoUnwindInfo,
  kBadUnwindInfo,
};

// A register that a rule does not mention keeps its value.
struct Rule {
  RuleKind kind = RuleKind::kNoUnwindInfo;

  // For kOffsets.
  uint8_t cfa_register = 0;
  int16_t return_offset = 0;
  int32_t cfa_offset = 0;
  uint32_t saved_mask = 0;
  std::array<int16_t, kRegisterCount> saved_offsets{};

  // For kExpressions.
  bool is_signal_frame = false;  // The "caller" was interrupted, so its address is exact.
  Expression cfa;
  std::vector<Recovery> recoveries;

  bool operator==(const Rule&) const = default;
};

// The one rule of a kind that has no fields.
template <RuleKind kKind>
const Rule& PlainRule() {
  static const Rule rule{.kind = kKind};
  return rule;
}

}  // namespace unwindfs::arch
