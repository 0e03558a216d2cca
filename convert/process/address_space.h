// The mappings of one process, or of the kernel, at one time. Sorted, and never overlapping.
#pragma once

#include <algorithm>
#include <cstdint>

#include "convert/base/address.h"
#include "convert/base/range_map.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::process {

// Stops at the top of the address space rather than wrap around.
constexpr RuntimeAddr EndOf(uint64_t start, uint64_t length) {
  return RuntimeAddr{start + std::min(length, UINT64_MAX - start)};
}

struct Mapping {
  RuntimeAddr start{};
  RuntimeAddr end{};
  FileOffset offset{};  // Of `start`.
  const MappedFile* file = nullptr;
  uint32_t serial = 0;  // Numbers the record that made it. The pieces of a split mapping share it.
  // The pages are anonymous, and taken to hold a copy of the file's: see moved_text.h. The record
  // has MAP_ANONYMOUS, which the kernel never reports.
  bool is_moved = false;

  bool Contains(RuntimeAddr address) const { return start <= address && address < end; }
  FileOffset OffsetOf(RuntimeAddr address) const {
    return FileOffset{Raw(offset) + (Raw(address) - Raw(start))};
  }
  Mapping From(RuntimeAddr address) const {
    return {address, end, OffsetOf(address), file, serial, is_moved};
  }
};

using AddressSpace = RangeMap<Mapping>;

}  // namespace unwindfs::process
