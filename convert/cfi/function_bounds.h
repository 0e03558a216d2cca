// Where a binary's functions start and end, by the entries of its unwind tables. Stripping leaves
// .eh_frame, so this tells apart functions that have no name.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "convert/base/address.h"
#include "convert/binary/elf_file.h"

namespace unwindfs::cfi {

class FunctionBounds {
 public:
  // This uses the file's libelf handle.
  explicit FunctionBounds(const binary::ElfFile& file);

  // Nothing when no entry covers the address.
  std::optional<ElfAddr> StartOf(ElfAddr address) const;

 private:
  // `address` is that of a loaded .eh_frame, and nothing for a .debug_frame.
  void AddEntries(const binary::ElfFile& file, Bytes table, std::optional<uint64_t> address);

  std::vector<std::pair<ElfAddr, uint64_t>> functions_;  // Starts, ascending, and sizes.
};

}  // namespace unwindfs::cfi
