// Names addresses in Go's code from its runtime's table, for a binary built with -s or -w.
#pragma once

#include "convert/base/address.h"
#include "convert/binary/go_table.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

// The symbol is at the address that the ELF file states, and has no name outside Go's code.
profile::AddressNames GoNamesAt(const binary::GoTable& table, ElfAddr address);

}  // namespace unwindfs::symbols
