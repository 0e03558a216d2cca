// Makes an ELF file of a few sections, since libdw reads tables only from files.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "convert/base/bytes.h"

namespace unwindfs::cfi {

struct TableSection {
  uint16_t machine = 0;
  bool is_64_bit = true;
  std::string_view name;
  uint64_t address = 0;
  Bytes bytes;
};

// The image ends with the table's bytes.
Blob TableImage(const TableSection& table);

struct BlankSection {
  std::string_view name;
  uint64_t size = 0;
  uint64_t address = 0;
};

// The image ends with room for the sections, one straight after another.
Blob BlankImage(uint16_t machine, bool is_64_bit, std::span<const BlankSection> blanks);

}  // namespace unwindfs::cfi
