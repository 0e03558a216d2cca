// The code symbols of one binary, gathered from its own tables and from those of its debug files.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "convert/base/address.h"
#include "convert/binary/elf_file.h"

namespace unwindfs::symbols {

class SymbolTable {
 public:
  struct Entry {
    std::string_view name;  // Borrowed from its file.
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t limit = 0;  // How far it may be taken to reach if it has no size.
    uint8_t binding = 0;
  };

  // Reads .symtab and .dynsym. The file must outlive the table.
  void AddFile(const binary::ElfFile& file);
  // Call once, between the last AddFile and the first Find.
  void Finish();
  // The innermost symbol that covers the address, or null.
  const Entry* Find(ElfAddr address) const;
  size_t bytes() const { return entries_.size() * sizeof(Entry); }

 private:
  void AddSection(const binary::ElfFile& file, Elf_Scn* section);

  std::vector<Entry> entries_;
  std::vector<uint64_t> reach_;  // The highest end among the entries up to each.
};

}  // namespace unwindfs::symbols
