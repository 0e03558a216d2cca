// Before version 15, clang's CFI for aarch64 is right only at calls: it describes a prologue after
// its last instruction, and an epilogue not at all. A sample in either would get a wrong caller, so
// the instructions around it are read instead. Only straight-line code is followed, which makes the
// result hold for any compiler.
#pragma once

#include <optional>

#include "convert/binary/elf_file.h"
#include "convert/cfi/rule.h"

namespace unwindfs::cfi {

// Both take an exact address.

// If nothing but restoring registers is left to do before a return.
std::optional<Rule> Aarch64EpilogueRule(const binary::ElfFile& file, ElfAddr address);
// If the CFI says that there is no frame yet, and the instructions before have begun one.
std::optional<Rule> Aarch64PrologueRule(const binary::ElfFile& file, ElfAddr address,
                                        const Rule& stated);

}  // namespace unwindfs::cfi
