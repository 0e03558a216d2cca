// Where perf puts each register in a sample.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "convert/arch/machine.h"

namespace unwindfs::unwind {

struct RegisterLayout {
  static constexpr uint8_t kAbsent = 0xff;

  // `abi` and `mask` are those of the sample's registers.
  static RegisterLayout For(std::string_view arch, uint64_t abi, uint64_t mask);

  const arch::Machine* machine = nullptr;  // Null when it cannot be unwound.
  // Indexes into the sample's values.
  uint8_t pc = kAbsent;
  uint8_t constant = kAbsent;  // The machine's constant_register.
  std::array<uint8_t, arch::kRegisterCount> registers{};
  uint32_t present_mask = 0;
};

}  // namespace unwindfs::unwind
