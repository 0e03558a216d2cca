// Rules for Go's code, from its runtime's table of functions. Go makes its .debug_frame from the
// same frame sizes, but that describes every function as if it had been called in the usual way
// and stayed on its stack. The table says which ones do not.
#pragma once

#include <optional>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/go_table.h"

namespace unwindfs::cfi {

// Nothing when the table has no frame size for the address, as for C code.
std::optional<arch::Rule> GoRule(const binary::GoTable& table, const arch::Machine& machine,
                                 ElfAddr address);

}  // namespace unwindfs::cfi
