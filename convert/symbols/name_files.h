// All that naming a binary's addresses needs, and that does not depend on which they are. Opening
// it is most of the work, so it can be done while the addresses are still being found.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "convert/binary/locator.h"
#include "convert/symbols/symbol_table.h"

namespace unwindfs::symbols {

struct BinaryToName {
  process::FileIdentity identity;  // As recorded, whatever the view calls it.
  binary::BinaryVerdict verdict;
  uint32_t pid = 0;                       // A process that mapped it.
  const binary::ElfFile* held = nullptr;  // What it was unwound with, if that is still mapped.
};

struct NameFiles {
  // Null if the binary is not found.
  static std::unique_ptr<NameFiles> Open(const BinaryToName& binary,
                                         const binary::BinaryLocator& locator);

  const binary::ElfFile& sources() const { return debug ? *debug : *elf; }

  std::unique_ptr<binary::ElfFile> elf;
  std::unique_ptr<binary::ElfFile> debug;     // With the DWARF that the binary lacks.
  std::unique_ptr<binary::ElfFile> extra;     // With the symbols that both lack.
  std::unique_ptr<binary::ElfFile> unpacked;  // See UnpackDwarf.
  SymbolTable symbols;
  size_t bytes = 0;  // Of the memory that they take, but for files that are only mapped.
};

bool HasDwarf(const binary::ElfFile& file);

}  // namespace unwindfs::symbols
