// Rules for the few pieces of code that commonly lack CFI, or have CFI that is wrong, and whose
// frames the ABI or the instructions themselves make certain. Nothing here guesses.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/binary/elf_file.h"
#include "convert/cfi/rule.h"

namespace unwindfs::cfi {

// At a function's first instruction.
Rule EntryRule(const arch::Machine& machine);

// For code that returns from a signal handler, with the interrupted registers at `sp + offset`,
// laid out as the machine's struct sigcontext.
Rule SignalContextRule(const arch::Machine& machine, uint64_t offset);

// In these, `address` is exact or else a return address minus 1.

// The trampoline that a signal handler returns to.
std::optional<Rule> SignalReturnRule(const binary::ElfFile& file, ElfAddr address);
// A PLT entry, or the first instruction of .init or .fini.
std::optional<Rule> StubRule(const binary::ElfFile& file, ElfAddr address);
// The four functions of GCC's crtbeginS.o, which run as each library is loaded and unloaded.
std::optional<Rule> CrtBeginRule(const binary::ElfFile& file, ElfAddr address);
// Where makecontext has a coroutine return to. Its CFI starts only at that address.
bool IsCoroutineRoot(const binary::ElfFile& file, ElfAddr address);
// OpenSSL's AVX2 code for SHA-2 moves the stack pointer in its loop, and its CFI reads the old one
// from the red zone, which a sample lacks. This makes `rule` read the copy that is in the frame.
void AvoidRedZone(const binary::ElfFile& file, ElfAddr address, Rule& rule);
// Whether the address is in the first instructions that a new process runs.
bool IsNearEntryPoint(const binary::ElfFile& file, ElfAddr address);

// Whether a call instruction may end just before this return address.
bool FollowsCall(const binary::ElfFile& file, ElfAddr return_address);

}  // namespace unwindfs::cfi
