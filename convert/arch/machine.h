// The instruction sets that can be unwound. Registers go by their DWARF numbers.
#pragma once

#include <elf.h>

#include <cstdint>

namespace unwindfs::arch {

// No machine here has more general registers than this.
inline constexpr unsigned kRegisterCount = 32;

struct Machine {
  uint16_t elf_machine;
  uint8_t word_size;
  uint8_t register_count;
  uint8_t sp;
  uint8_t fp;
  uint8_t return_column;  // On x86 this also names the program counter in an expression.

  constexpr bool has_link_register() const { return elf_machine == EM_AARCH64; }
  constexpr uint64_t word_mask() const { return word_size == 8 ? UINT64_MAX : UINT32_MAX; }
};

inline constexpr Machine kAmd64{EM_X86_64, 8, 16, 7, 6, 16};
inline constexpr Machine kI386{EM_386, 4, 8, 4, 5, 8};
inline constexpr Machine kArm64{EM_AARCH64, 8, 32, 31, 29, 30};

// Null for any other.
constexpr const Machine* MachineOf(uint16_t elf_machine) {
  switch (elf_machine) {
    case EM_X86_64:
      return &kAmd64;
    case EM_386:
      return &kI386;
    case EM_AARCH64:
      return &kArm64;
    default:
      return nullptr;
  }
}

}  // namespace unwindfs::arch
