// Gets at a binary that has left its path since it was mapped.
#pragma once

#include <memory>

#include "convert/binary/elf_file.h"

namespace unwindfs::binary {

// A mapping outlives a file that is deleted or replaced, but shows what is written over it in
// place. Null if that has happened.
std::unique_ptr<ElfFile> CopyOfHeldFile(const ElfFile& held);

}  // namespace unwindfs::binary
