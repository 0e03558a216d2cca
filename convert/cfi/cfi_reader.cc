#include "convert/cfi/cfi_reader.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace unwindfs::cfi {
namespace {

using DwarfOps = std::span<const Dwarf_Op>;

arch::Operation Normalize(const Dwarf_Op& op, DwarfOps all) {
  if (op.atom >= DW_OP_lit0 && op.atom <= DW_OP_lit31) {
    return {DW_OP_constu, static_cast<uint64_t>(op.atom - DW_OP_lit0)};
  }
  if (op.atom >= DW_OP_const1u && op.atom <= DW_OP_consts) return {DW_OP_constu, op.number};
  if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
    return {DW_OP_bregx, static_cast<uint64_t>(op.atom - DW_OP_breg0), op.number};
  }
  if (op.atom == DW_OP_regx) return {DW_OP_bregx, op.number};
  if (op.atom == DW_OP_bregx) return {DW_OP_bregx, op.number, op.number2};
  if (op.atom == DW_OP_skip || op.atom == DW_OP_bra) {
    const uint64_t target = op.offset + 3 + static_cast<int16_t>(op.number);
    // The operation that libdw puts first has the offset -1. A target past the last one is the end.
    const auto found = std::find_if(all.begin(), all.end(), [target](const Dwarf_Op& other) {
      return static_cast<int64_t>(other.offset) >= static_cast<int64_t>(target);
    });
    return {op.atom, static_cast<uint64_t>(found - all.begin())};
  }
  return {op.atom, op.number};
}

arch::Expression ToExpression(DwarfOps ops) {
  arch::Expression expression;
  expression.reserve(ops.size());
  for (const Dwarf_Op& op : ops) expression.push_back(Normalize(op, ops));
  return expression;
}

// What libdw says of one register.
class Column {
 public:
  Column(Dwarf_Frame* frame, int number) {
    ok_ = dwarf_frame_register(frame, number, storage_.data(), &ops_, &count_) == 0;
  }
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;

  bool ok() const { return ok_; }
  // libdw also calls a register undefined when the CFI is silent about it, rbx among them. So this
  // means something only for the return address.
  bool is_undefined() const { return count_ == 0 && ops_ != nullptr; }
  bool is_unchanged() const { return count_ == 0; }
  bool is_cfa() const {
    return count_ == 2 && ops_[0].atom == DW_OP_call_frame_cfa && ops_[1].atom == DW_OP_stack_value;
  }

  std::optional<int16_t> SavedAt() const {
    if (count_ == 0 || count_ > 2 || ops_[0].atom != DW_OP_call_frame_cfa) return std::nullopt;
    if (count_ == 1) return 0;
    const auto offset = static_cast<int64_t>(ops_[1].number);
    if (ops_[1].atom != DW_OP_plus_uconst || !std::in_range<int16_t>(offset)) return std::nullopt;
    return offset;
  }

  arch::Recovery ToRecovery(uint8_t target) const {
    DwarfOps ops(ops_, count_);
    const bool is_value = ops.back().atom == DW_OP_stack_value;
    if (is_value) ops = ops.first(ops.size() - 1);
    const bool is_register = ops.size() == 1 && ops[0].atom == DW_OP_regx;
    return {.target = target, .is_value = is_value || is_register, .expression = ToExpression(ops)};
  }

 private:
  std::array<Dwarf_Op, 3> storage_;
  Dwarf_Op* ops_ = nullptr;
  size_t count_ = 0;
  bool ok_;
};

std::optional<arch::Rule> AsOffsets(Dwarf_Frame* frame, DwarfOps cfa, const Column& return_address,
                                    const arch::Machine& machine) {
  const std::optional<int16_t> return_offset = return_address.SavedAt();
  if (!return_offset || cfa.size() != 1 || cfa[0].atom != DW_OP_bregx) return std::nullopt;
  const auto cfa_offset = static_cast<int64_t>(cfa[0].number2);
  if (cfa[0].number >= machine.register_count || !std::in_range<int32_t>(cfa_offset)) {
    return std::nullopt;
  }
  arch::Rule rule{.kind = arch::RuleKind::kOffsets,
                  .cfa_register = static_cast<uint8_t>(cfa[0].number),
                  .return_offset = *return_offset,
                  .cfa_offset = static_cast<int32_t>(cfa_offset)};
  for (uint8_t number = 0; number < machine.register_count; ++number) {
    const Column column(frame, number);
    if (!column.ok()) return std::nullopt;
    if (column.is_unchanged() || (number == machine.sp && column.is_cfa())) continue;
    const std::optional<int16_t> offset = column.SavedAt();
    if (!offset || number == machine.sp) return std::nullopt;
    rule.saved_mask |= 1U << number;
    rule.saved_offsets[number] = *offset;
  }
  return rule;
}

arch::Rule Flatten(Dwarf_Frame* frame, const arch::Machine& machine) {
  bool is_signal_frame = false;
  const int return_column = dwarf_frame_info(frame, nullptr, nullptr, &is_signal_frame);
  const Column return_address(frame, return_column);
  if (!return_address.ok()) return {.kind = arch::RuleKind::kBadUnwindInfo};
  // Assembly may keep its return address in another register, of which its CFI says nothing more.
  if (return_address.is_undefined() && return_column == machine.return_column)
    return {.kind = arch::RuleKind::kRoot};

  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0) {
    return {.kind = arch::RuleKind::kBadUnwindInfo};
  }
  if (!is_signal_frame) {
    if (auto rule = AsOffsets(frame, {ops, count}, return_address, machine))
      return std::move(*rule);
  }

  arch::Rule rule{.kind = arch::RuleKind::kExpressions,
                  .is_signal_frame = is_signal_frame,
                  .cfa = ToExpression({ops, count})};
  if (!return_address.is_unchanged()) {
    rule.recoveries.push_back(return_address.ToRecovery(arch::Recovery::kReturnAddress));
  } else if (return_column < machine.register_count) {
    rule.recoveries.push_back(
        {.target = arch::Recovery::kReturnAddress,
         .is_value = true,
         .expression = {{DW_OP_bregx, static_cast<uint64_t>(return_column)}}});
  } else {
    return {.kind = arch::RuleKind::kBadUnwindInfo};
  }
  for (uint8_t number = 0; number < machine.register_count; ++number) {
    const Column column(frame, number);
    if (!column.ok()) return {.kind = arch::RuleKind::kBadUnwindInfo};
    if (column.is_unchanged() || (number == machine.sp && column.is_cfa())) continue;
    rule.recoveries.push_back(column.ToRecovery(number));
  }
  return rule;
}

}  // namespace

CfiReader::CfiReader(const binary::ElfFile& file, Section section)
    : machine_(*arch::MachineOf(file.machine())) {
  if (section == Section::kDebugFrame) {
    elf_ = file.NewHandle();
    if (elf_) dwarf_ = dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr);
    cfi_ = dwarf_getcfi(dwarf_);
    return;
  }
  // Going by sections, libdw misses a search table that follows .eh_frame, as gold's does, and
  // parses every entry instead. Going by segments it finds the table, but nothing without one.
  elf_ = file.NewHandleWithoutSections();
  if (elf_) cfi_ = dwarf_getcfi_elf(elf_.get());
  if (cfi_ != nullptr) return;
  elf_ = file.NewHandle();
  if (elf_) cfi_ = dwarf_getcfi_elf(elf_.get());
}

CfiReader::~CfiReader() {
  if (dwarf_ != nullptr) {
    dwarf_end(dwarf_);
  } else {
    dwarf_cfi_end(cfi_);
  }
}

std::optional<Row> CfiReader::RowAt(ElfAddr address) {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(cfi_, Raw(address), &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, &std::free);
  Dwarf_Addr end = 0;
  dwarf_frame_info(frame, nullptr, &end, nullptr);
  return Row{Flatten(frame, machine_), end > Raw(address) ? end - Raw(address) : 1};
}

}  // namespace unwindfs::cfi
