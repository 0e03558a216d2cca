#include "convert/unwind/register_layout.h"

#include <bit>
#include <optional>

#include "convert/perfdata/format.h"

namespace unwindfs::unwind {
namespace {

// From DWARF's numbers to perf's, which are in each architecture's asm/perf_regs.h.
constexpr std::array<uint8_t, 16> kAmd64PerfNumbers = {0,  3,  2,  1,  4,  5,  6,  7,
                                                       16, 17, 18, 19, 20, 21, 22, 23};
constexpr std::array<uint8_t, 8> kI386PerfNumbers = {0, 2, 3, 1, 7, 6, 4, 5};

bool IsX86(std::string_view arch) {
  return arch.starts_with("x86") || arch == "amd64" ||
         (arch.starts_with('i') && arch.ends_with("86"));
}

bool IsArm64(std::string_view arch) { return arch == "aarch64" || arch == "arm64"; }

std::optional<unsigned> PerfNumberOfPc(std::string_view arch) {
  if (IsX86(arch)) return 8;
  if (IsArm64(arch) || arch.starts_with("ppc") || arch.starts_with("powerpc")) return 32;
  if (arch.starts_with("arm")) return 15;
  if (arch.starts_with("s390")) return 33;
  if (arch.starts_with("riscv") || arch.starts_with("mips") || arch.starts_with("loongarch"))
    return 0;
  return std::nullopt;
}

}  // namespace

RegisterLayout RegisterLayout::For(std::string_view arch, uint64_t abi, uint64_t mask) {
  const auto index_of = [mask](unsigned perf_number) -> uint8_t {
    const uint64_t bit = uint64_t{1} << perf_number;
    return (mask & bit) != 0 ? std::popcount(mask & (bit - 1)) : kAbsent;
  };
  RegisterLayout layout;
  if (const auto pc = PerfNumberOfPc(arch)) layout.pc = index_of(*pc);
  if (IsX86(arch)) layout.machine = abi == perf::kAbi32 ? &arch::kI386 : &arch::kAmd64;
  if (IsArm64(arch) && abi != perf::kAbi32) layout.machine = &arch::kArm64;
  if (layout.machine == nullptr) return layout;

  for (unsigned number = 0; number < layout.machine->register_count; ++number) {
    layout.registers[number] = index_of(layout.machine == &arch::kAmd64  ? kAmd64PerfNumbers[number]
                                        : layout.machine == &arch::kI386 ? kI386PerfNumbers[number]
                                                                         : number);
    if (layout.registers[number] != kAbsent) layout.present_mask |= 1U << number;
  }
  return layout;
}

}  // namespace unwindfs::unwind
