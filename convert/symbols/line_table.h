// Runs DWARF's line programs. A linker that discards a function leaves its rows at address 0, from
// where they overlap real code. libdw sorts all of a unit's rows together and does not say which
// sequence each came from, so it cannot tell those apart.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/base/address.h"
#include "convert/base/bytes.h"

struct Elf;

namespace unwindfs::symbols {

struct LineRow {
  uint64_t file = 0;  // For dwarf_filesrc.
  uint32_t line = 0;
};

class LineTables {
 public:
  // It borrows `section`, which is the file's .debug_line.
  LineTables(Elf* elf, Bytes section);

  // Whether code that is said to start there is not in the file.
  bool IsDiscarded(uint64_t start) const { return start < code_start_ || start >= code_end_; }

  // One for each of `addresses`, which ascend. `offset` is a unit's DW_AT_stmt_list.
  std::vector<std::optional<LineRow>> Find(uint64_t offset,
                                           std::span<const ElfAddr> addresses) const;

 private:
  Bytes section_;
  uint64_t code_start_ = UINT64_MAX;
  uint64_t code_end_ = 0;
};

}  // namespace unwindfs::symbols
