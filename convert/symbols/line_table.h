// Runs DWARF's line programs. A linker that discards a function leaves its rows at address 0, from
// where they overlap real code. libdw sorts all of a unit's rows together and does not say which
// sequence each came from, so it cannot tell those apart. It also lists a unit's files only by
// doing that.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "convert/base/address.h"
#include "convert/base/bytes.h"
#include "convert/base/cursor.h"
#include "convert/binary/elf_file.h"

namespace unwindfs::symbols {

struct LineRow {
  uint64_t file = 0;  // Counts into LineTables::Files.
  uint32_t line = 0;
};

struct LineFile {
  std::string_view directory;  // Empty if the name is absolute.
  std::string_view name;       // Empty if it cannot be read.
};

class LineTables {
 public:
  // It borrows the sections of `dwarf`, which may be an unpacked copy of `file`.
  LineTables(const binary::ElfFile& file, const binary::ElfFile& dwarf);

  // Whether code that is said to start there is not in the file.
  bool IsDiscarded(uint64_t start) const { return start < code_start_ || start >= code_end_; }

  // One for each of `addresses`, which ascend. `offset` is a unit's DW_AT_stmt_list.
  std::vector<std::optional<LineRow>> Find(uint64_t offset,
                                           std::span<const ElfAddr> addresses) const;
  // `unit_directory` is that unit's DW_AT_comp_dir.
  std::vector<LineFile> Files(uint64_t offset, std::string_view unit_directory) const;

 private:
  std::optional<std::vector<LineFile>> TakeEntries(Cursor& in, bool is_64_bit,
                                                   std::span<const LineFile> directories) const;

  Bytes section_;
  Bytes line_strings_;
  Bytes strings_;
  uint64_t code_start_ = UINT64_MAX;
  uint64_t code_end_ = 0;
};

}  // namespace unwindfs::symbols
