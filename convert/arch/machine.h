// Everything that depends on the instruction set. Each machine is one Machine, defined in the file
// that bears its name and listed in machine.cc. Registers go by their DWARF numbers.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "convert/arch/code.h"
#include "convert/arch/instruction.h"
#include "convert/arch/rule.h"
#include "convert/base/address.h"
#include "convert/base/bytes.h"

namespace unwindfs::arch {

// Every machine's ABI wants the stack pointer to be a multiple of this at a call.
inline constexpr int kStackAlignment = 16;
// As a return address, cut to the machine's word, this says that there is no caller. It is the one
// that minicoro gives its coroutines.
inline constexpr uint64_t kRootMarker = 0xdead'dead'dead'dead;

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

// A place in a JIT compiler's prologue at which the frame pointer is not yet the method's own.
struct JitPrologue {
  uint8_t offset;         // From the method's entry, which is a multiple of 16.
  uint8_t return_word;    // Counted from the stack pointer.
  bool has_saved_fp;      // Just below the return address.
  bool fp_is_sp = false;  // Otherwise it is still the caller's.
};

// Rules for the few pieces of code that no call leads to, or whose CFI is wrong, and whose frames
// the ABI or the instructions themselves make certain. None of them guesses, and any may be null.
// An address is exact, or else a return address minus 1.
struct KnownCode {
  // For an address that .eh_frame does not cover.
  std::optional<Rule> (*rule_without_cfi)(const Code& code, ElfAddr address) = nullptr;
  // Corrects a rule of .eh_frame that is in the vdso or is not of kind kOffsets.
  void (*correct_cfi)(const Code& code, ElfAddr address, bool is_vdso, Rule& rule) = nullptr;
  // For CFI that is right only at calls: whether the address is exact, and in a prologue or an
  // epilogue that the CFI does not describe. `states_no_frame` says if that has EntryRule there.
  bool (*cfi_may_lag)(const Code& code, ElfAddr address,
                      const std::function<bool(ElfAddr)>& states_no_frame) = nullptr;
  // For a machine whose tasks have a vdso other than the kernel's own, of which perf may have saved
  // no image. Null when the frame is not one that the kernel's ABI describes.
  const Rule* (*compat_vdso_rule)(FrameReader& frame) = nullptr;
  // For one of the trampolines that `python -X perf` calls each function through. They are copies
  // of a few instructions, which their size tells.
  std::optional<Rule> (*python_trampoline_rule)(uint64_t size, uint64_t offset) = nullptr;
  std::span<const JitPrologue> jit_prologues;
};

// The stubs through which a binary calls into other libraries.
struct Plt {
  // The address of the slot of the GOT that the stub jumps through.
  std::optional<uint64_t> (*slot_of)(Bytes stub, uint64_t stub_address, uint64_t got_address);
  uint32_t irelative_relocation;
};

struct SystemCalls {
  std::string_view opcode;
  uint8_t number;  // The register that says which.
  uint8_t result;
  std::array<int32_t, 2> clones;  // The numbers of clone and clone3.
};

// A register that is the same in every frame of a thread, and that CFI may use in an expression.
struct ConstantRegister {
  uint8_t number;
  uint8_t perf_number;
};

struct FarJump {
  uint64_t address;
  uint64_t target;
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

  // For reading code that has no CFI.
  std::unique_ptr<Decoder> (*new_decoder)(const Machine& machine);
  // Some of the places that the indirect jump at this address leads to, if it is that of a switch.
  std::vector<uint64_t> (*some_cases_of)(const Machine& machine, const Code& code, uint64_t jump);
  // The long jumps and branches that seem to lead into [first, last], from up to 32 MiB away. Null
  // where compilers do not move the unlikely parts of a function away from it.
  std::vector<FarJump> (*far_jumps_into)(const Code& code, uint64_t first, uint64_t last) = nullptr;
  uint8_t instruction_alignment;
  uint8_t direct_call_size;
  uint8_t popped_for_struct = 0;  // The bytes of arguments that a function pops if it returns one.
  uint32_t preserved_registers;   // By a call, the stack pointer among them.
  SystemCalls system_calls;

  Plt plt;
  KnownCode known_code;

  // Whether a call leaves its return address in a register, rather than on the stack.
  constexpr bool has_link_register() const { return return_column < register_count; }
  constexpr uint64_t word_mask() const { return word_size == 8 ? UINT64_MAX : UINT32_MAX; }
  constexpr bool Preserves(unsigned reg) const { return (preserved_registers >> reg & 1) != 0; }

  // The rule at a function's first instruction.
  Rule EntryRule() const;
  // The rule once a function has pushed these registers, on a machine without a link register.
  Rule RuleAfterPushes(std::span<const uint8_t> pushed) const;
  // For code that parent and child both run after a clone system call. The rule is `parent`, whose
  // expressions have no branches, unless the call's result is 0: the child has no caller.
  Rule CloneRule(const Rule& parent) const;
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
