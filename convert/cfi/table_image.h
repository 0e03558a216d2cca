// Makes an ELF file of one unwind table, since libdw reads tables only from files.
#pragma once

#include <cstdint>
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

}  // namespace unwindfs::cfi
