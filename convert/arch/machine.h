// Everything that depends on the instruction set. Each machine is one Machine, defined in the file
// that bears its name and listed in machine.cc. Registers go by their DWARF numbers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "convert/arch/code.h"
#include "convert/arch/rule.h"
#include "convert/base/address.h"
#include "convert/base/bytes.h"

namespace unwindfs::arch {

// A frame as the sample shows it, for recognizing code of which there is no image.
class FrameReader {
 public:
  virtual bool pc_is_exact() const = 0;
  virtual uint64_t sp() const = 0;
  virtual std::optional<uint64_t> Register(unsigned number) = 0;
  virtual std::optional<uint64_t> StackWord(uint64_t offset_from_sp) = 0;

 protected:
  ~FrameReader() = default;
};

// Rules for the few pieces of code that commonly lack CFI, or have CFI that is wrong, and whose
// frames the ABI or the instructions themselves make certain. None of them guesses, and any may be
// null. An address is exact, or else a return address minus 1.
struct KnownCode {
  // For an address that .eh_frame does not cover.
  std::optional<Rule> (*rule_without_cfi)(const Code& code, ElfAddr address) = nullptr;
  // Corrects a rule of .eh_frame that is in the vdso or is not of kind kOffsets.
  void (*correct_cfi)(const Code& code, ElfAddr address, bool is_vdso, Rule& rule) = nullptr;
  // For CFI that is right only at calls: a better rule than `stated`, if the address is exact.
  std::optional<Rule> (*rule_between_calls)(const Code& code, ElfAddr address,
                                            const Rule& stated) = nullptr;
  // For a machine whose tasks have a vdso other than the kernel's own, of which perf may have saved
  // no image. Null when the frame is not one that the kernel's ABI describes.
  const Rule* (*compat_vdso_rule)(FrameReader& frame) = nullptr;
  // For one of the trampolines that `python -X perf` calls each function through. They are copies
  // of a few instructions, which their size tells.
  std::optional<Rule> (*python_trampoline_rule)(uint64_t size, uint64_t offset) = nullptr;
};

// The stubs through which a binary calls into other libraries.
struct Plt {
  // Whether a stub is running at `address` and has not moved the stack pointer. The way to the
  // dynamic linker moves it, and the way to a function that is already bound does not.
  bool (*has_no_frame)(const Code& code, std::string_view section, ElfAddr section_start,
                       ElfAddr address);
  // The address of the slot of the GOT that the stub jumps through.
  std::optional<uint64_t> (*slot_of)(Bytes stub, uint64_t stub_address, uint64_t got_address);
  uint32_t irelative_relocation;
};

// A register that is the same in every frame of a thread, and that CFI may use in an expression.
struct ConstantRegister {
  uint8_t number;
  uint8_t perf_number;
};

struct Machine {
  std::string_view name;  // For messages.
  uint16_t elf_machine;
  std::array<const char*, 2> unames;  // Patterns for `uname -m`, as in the shell; or null.
  std::string_view family;            // A kernel runs the tasks of each machine of its family.

  uint8_t word_size;
  uint8_t register_count;
  uint8_t sp;
  uint8_t fp;
  uint8_t return_column;  // If it is no register, it names the program counter in an expression.

  // perf's numbers, from the kernel's asm/perf_regs.h.
  uint8_t perf_pc;
  std::array<uint8_t, kRegisterCount> perf_registers;
  std::optional<ConstantRegister> constant_register;

  // A frame record is the caller's frame pointer and then the return address. True when the
  // caller's stack pointer is just above the record, and false when the record can be anywhere.
  bool frame_record_ends_frame;
  // The bits of a return address that are the address, given the process's highest address of code
  // and its stack pointer. Null when all are.
  uint64_t (*return_address_mask)(uint64_t highest_code, uint64_t sp) = nullptr;
  // Whether a call instruction may end just before this return address.
  bool (*follows_call)(const Code& code, ElfAddr return_address);

  Plt plt;
  KnownCode known_code;

  // Whether a call leaves its return address in a register, rather than on the stack.
  constexpr bool has_link_register() const { return return_column < register_count; }
  constexpr uint64_t word_mask() const { return word_size == 8 ? UINT64_MAX : UINT32_MAX; }

  // The rule at a function's first instruction.
  Rule EntryRule() const;
  // The rule once a function has pushed these registers, on a machine without a link register.
  Rule RuleAfterPushes(std::span<const uint8_t> pushed) const;
  // For code that parent and child both run after a clone system call. The rule is `parent`, of
  // kind kOffsets or a leaf's, unless the call's result is 0: the child has a new stack and no
  // caller.
  Rule CloneRule(const Rule& parent, uint8_t result_register) const;
  // The rule for code that returns from a signal handler. The interrupted registers are at
  // `sp + offset`, one word each, in the order of `slots`.
  Rule SignalContextRule(uint64_t offset, std::span<const uint8_t> slots) const;
  static constexpr uint8_t kPcSlot = Recovery::kReturnAddress;
  static constexpr uint8_t kUnusedSlot = 0xff;
};

// The machines that can be unwound.
std::span<const Machine* const> Machines();

// These three give null for a machine that cannot be unwound.
const Machine* MachineOf(uint16_t elf_machine);
const Machine* MachineNamed(std::string_view uname);
const Machine* MachineOfTask(std::string_view kernel_uname, unsigned word_size);

// These two also know machines that cannot be unwound.
std::optional<unsigned> PerfNumberOfPc(std::string_view kernel_uname);
// The bits of a function symbol's value that are its address.
uint64_t SymbolAddressMask(uint16_t elf_machine);

}  // namespace unwindfs::arch
