#include "convert/cfi/go_rules.h"

#include <dwarf.h>

#include <utility>

namespace unwindfs::cfi {

std::optional<arch::Rule> GoRule(const binary::GoTable& table, const arch::Machine& machine,
                                 ElfAddr address) {
  const std::optional<binary::GoTable::Function> function = table.FunctionAt(address);
  const std::optional<int32_t> size =
      function ? table.FrameSizeAt(*function, address) : std::nullopt;
  if (!size) return std::nullopt;
  // Above sigtramp is the kernel's signal frame, which is sound.
  if (function->is_outermost && function->name != "runtime.sigtramp") {
    return arch::Rule{.kind = arch::RuleKind::kRoot};
  }
  // A signal handler makes it look as if the interrupted code had called one of these. With a link
  // register it also moves the stack pointer, and the table does not say so.
  const bool is_injected =
      function->name == "runtime.asyncPreempt" || function->name == "runtime.sigpanic";
  if (is_injected ? machine.has_link_register() : function->switches_stack) {
    return arch::Rule{.kind = arch::RuleKind::kBadUnwindInfo};
  }
  if (*size == 0 && !is_injected) return machine.EntryRule();

  // With a link register, Go saves the return address at the bottom of the frame.
  const int64_t cfa = int64_t{*size} + (machine.has_link_register() ? 0 : machine.word_size);
  const int64_t slot = machine.has_link_register() ? 0 : *size;
  if (!is_injected && std::in_range<int32_t>(cfa) && std::in_range<int16_t>(slot - cfa)) {
    return arch::Rule{.kind = arch::RuleKind::kOffsets,
                      .cfa_register = machine.sp,
                      .return_offset = static_cast<int16_t>(slot - cfa),
                      .cfa_offset = static_cast<int32_t>(cfa)};
  }
  // An injected call returns to the interrupted instruction, which may be the first of its
  // function.
  return arch::Rule{
      .kind = arch::RuleKind::kExpressions,
      .is_signal_frame = is_injected,
      .cfa = {{DW_OP_bregx, machine.sp, static_cast<uint64_t>(cfa)}},
      .recoveries = {{.target = arch::Recovery::kReturnAddress,
                      .expression = {{DW_OP_bregx, machine.sp, static_cast<uint64_t>(slot)}}}}};
}

}  // namespace unwindfs::cfi
