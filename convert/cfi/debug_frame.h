// Prepares a .debug_frame section for libdw.
#pragma once

#include <memory>

#include "convert/binary/elf_file.h"

namespace unwindfs::cfi {

// An ELF file in memory with only the .debug_frame of `file`, decompressed; or null. Given the file
// itself, libdw would decompress every debug section, and do so again for each thread.
std::unique_ptr<binary::ElfFile> ExtractDebugFrame(const binary::ElfFile& file);

}  // namespace unwindfs::cfi
