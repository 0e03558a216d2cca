// Rules for Go's code, from its runtime's table of functions. Go makes its .debug_frame from the
// same frame sizes, but that describes every function as if it had been called in the usual way
// and stayed on its stack. The table says which ones do not.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/elf_file.h"
#include "convert/binary/go_table.h"

namespace unwindfs::cfi {

// Nothing when the table has no frame size for the address, as for C code.
std::optional<arch::Rule> GoRule(const binary::GoTable& table, const arch::Machine& machine,
                                 ElfAddr address);

// For a Go program whose table is not read, as before Go 1.18: those functions, by their symbols.
// Empty for any other file. This uses the file's libelf handle.
std::vector<binary::GoTable::Function> UnusualGoFunctions(const binary::ElfFile& file);
// `stated` is the rule of .debug_frame, which stands unless the address is in one of them.
arch::Rule CorrectedGoRule(std::span<const binary::GoTable::Function> unusual,
                           const arch::Machine& machine, ElfAddr address, arch::Rule stated);

}  // namespace unwindfs::cfi
