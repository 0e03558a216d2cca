// libdw would decompress every section of a file as it opens it, though names need only some. It
// also takes three times as long as libdeflate, and that of Debian 12 knows no zstd.
#pragma once

#include <memory>

#include "convert/binary/elf_file.h"

namespace unwindfs::symbols {

// A file of the sections that names and lines need. Null if none is compressed, or one is damaged.
std::unique_ptr<binary::ElfFile> UnpackDwarf(const binary::ElfFile& file);

}  // namespace unwindfs::symbols
