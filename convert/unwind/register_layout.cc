#include "convert/unwind/register_layout.h"

#include <bit>
#include <optional>

#include "convert/perfdata/format.h"

namespace unwindfs::unwind {

RegisterLayout RegisterLayout::For(std::string_view arch, uint64_t abi, uint64_t mask) {
  const auto index_of = [mask](unsigned perf_number) -> uint8_t {
    const uint64_t bit = uint64_t{1} << perf_number;
    return (mask & bit) != 0 ? std::popcount(mask & (bit - 1)) : kAbsent;
  };
  RegisterLayout layout;
  if (const auto pc = arch::PerfNumberOfPc(arch)) layout.pc = index_of(*pc);
  layout.machine = arch::MachineOfTask(arch, abi == perf::kAbi32 ? 4 : 8);
  if (layout.machine == nullptr) return layout;

  if (const auto& constant = layout.machine->constant_register)
    layout.constant = index_of(constant->perf_number);
  for (unsigned number = 0; number < layout.machine->register_count; ++number) {
    layout.registers[number] = index_of(layout.machine->perf_registers[number]);
    if (layout.registers[number] != kAbsent) layout.present_mask |= 1U << number;
  }
  return layout;
}

}  // namespace unwindfs::unwind
