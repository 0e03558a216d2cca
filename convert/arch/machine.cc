#include "convert/arch/machine.h"

#include <dwarf.h>
#include <elf.h>
#include <fnmatch.h>

#include <algorithm>
#include <string>

namespace unwindfs::arch {

extern const Machine kAmd64, kI386, kArm64;

namespace {

constexpr std::array kMachines = {&kAmd64, &kI386, &kArm64};

// Of these machines, a sample keeps only its leaf.
struct LeafOnlyMachine {
  const char* uname;
  uint8_t perf_pc;
  uint16_t elf_machine = EM_NONE;
  uint8_t symbol_mode_bits = 0;  // They choose an instruction set, such as Thumb.
};
constexpr LeafOnlyMachine kLeafOnlyMachines[] = {
    {"arm*", 15, EM_ARM, 1}, {"ppc*", 32}, {"powerpc*", 32},  {"s390*", 33},
    {"riscv*", 0},           {"mips*", 0}, {"loongarch*", 0},
};

bool Matches(const char* pattern, std::string_view uname) {
  return pattern != nullptr && fnmatch(pattern, std::string(uname).c_str(), 0) == 0;
}

template <typename Predicate>
const Machine* FirstMachine(Predicate predicate) {
  const auto* const found = std::ranges::find_if(kMachines, predicate);
  return found != kMachines.end() ? *found : nullptr;
}

}  // namespace

Rule Machine::EntryRule() const {
  if (!has_link_register()) {
    return {.kind = RuleKind::kOffsets,
            .cfa_register = sp,
            .return_offset = static_cast<int16_t>(-word_size),
            .cfa_offset = word_size};
  }
  return {.kind = RuleKind::kExpressions,
          .cfa = {{DW_OP_bregx, sp}},
          .recoveries = {{.target = Recovery::kReturnAddress,
                          .is_value = true,
                          .expression = {{DW_OP_bregx, return_column}}}}};
}

Rule Machine::RuleAfterPushes(std::span<const uint8_t> pushed) const {
  Rule rule = EntryRule();
  for (const uint8_t number : pushed) {
    rule.cfa_offset += word_size;
    rule.saved_mask |= 1U << number;
    rule.saved_offsets[number] = static_cast<int16_t>(-rule.cfa_offset);
  }
  return rule;
}

Rule Machine::CloneRule(const Rule& parent) const {
  const auto slot = [&parent](int64_t offset) {
    return Operation{DW_OP_bregx, parent.cfa_register,
                     static_cast<uint64_t>(parent.cfa_offset + offset)};
  };
  Rule rule = parent;
  if (parent.kind == RuleKind::kOffsets) {
    rule = {.kind = RuleKind::kExpressions,
            .cfa = {slot(0)},
            .recoveries = {
                {.target = Recovery::kReturnAddress, .expression = {slot(parent.return_offset)}}}};
    for (uint8_t number = 0; number < register_count; ++number) {
      if ((parent.saved_mask >> number & 1) == 0) continue;
      rule.recoveries.push_back(
          {.target = number, .expression = {slot(parent.saved_offsets[number])}});
    }
  }
  Expression parents_caller = rule.recoveries.front().expression;
  if (!rule.recoveries.front().is_value) parents_caller.push_back({DW_OP_deref});
  // result != 0 ? parents_caller : kRootMarker
  Expression caller = {{DW_OP_bregx, system_calls.result},
                       {DW_OP_bra, 4},
                       {DW_OP_constu, kRootMarker},
                       {DW_OP_skip, 4 + parents_caller.size()}};
  caller.insert(caller.end(), parents_caller.begin(), parents_caller.end());
  rule.recoveries.front() = {
      .target = Recovery::kReturnAddress, .is_value = true, .expression = std::move(caller)};
  return rule;
}

Rule Machine::SignalContextRule(uint64_t offset, std::span<const uint8_t> slots) const {
  Rule rule{.kind = RuleKind::kExpressions, .is_signal_frame = true, .cfa = {{DW_OP_bregx, sp}}};
  for (const uint8_t target : slots) {
    if (target != kUnusedSlot) {
      rule.recoveries.push_back({.target = target, .expression = {{DW_OP_bregx, sp, offset}}});
    }
    offset += word_size;
  }
  return rule;
}

std::span<const Machine* const> Machines() { return kMachines; }

const Machine* MachineOf(uint16_t elf_machine) {
  return FirstMachine([&](const Machine* machine) { return machine->elf_machine == elf_machine; });
}

const Machine* MachineNamed(std::string_view uname) {
  return FirstMachine([&](const Machine* machine) {
    return std::ranges::any_of(machine->unames,
                               [&](const char* pattern) { return Matches(pattern, uname); });
  });
}

const Machine* MachineOfTask(std::string_view kernel_uname, unsigned word_size) {
  const Machine* kernel = MachineNamed(kernel_uname);
  if (kernel == nullptr) return nullptr;
  return FirstMachine([&](const Machine* machine) {
    return machine->family == kernel->family && machine->word_size == word_size;
  });
}

std::optional<unsigned> PerfNumberOfPc(std::string_view kernel_uname) {
  if (const Machine* machine = MachineNamed(kernel_uname)) return machine->perf_pc;
  for (const LeafOnlyMachine& machine : kLeafOnlyMachines) {
    if (Matches(machine.uname, kernel_uname)) return machine.perf_pc;
  }
  return std::nullopt;
}

uint64_t SymbolAddressMask(uint16_t elf_machine) {
  for (const LeafOnlyMachine& machine : kLeafOnlyMachines) {
    if (machine.elf_machine == elf_machine) return ~uint64_t{machine.symbol_mode_bits};
  }
  return UINT64_MAX;
}

}  // namespace unwindfs::arch
