// The mappings of one process, or of the kernel, at one time. Sorted, and never overlapping.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "convert/base/address.h"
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

  bool Contains(RuntimeAddr address) const { return start <= address && address < end; }
  FileOffset OffsetOf(RuntimeAddr address) const {
    return FileOffset{Raw(offset) + (Raw(address) - Raw(start))};
  }
};

class AddressSpace {
 public:
  const Mapping* Find(RuntimeAddr address) const {
    const auto found = FirstEndingAfter(address);
    return found != mappings_.end() && found->start <= address ? &*found : nullptr;
  }
  bool Overlaps(RuntimeAddr start, RuntimeAddr end) const {
    const auto found = FirstEndingAfter(start);
    return found != mappings_.end() && found->start < end;
  }
  std::span<const Mapping> mappings() const { return mappings_; }

  // Like mmap and munmap, these replace, trim or split what is in the way.
  void Map(const Mapping& mapping);
  void Unmap(RuntimeAddr start, RuntimeAddr end);

 private:
  std::vector<Mapping>::const_iterator FirstEndingAfter(RuntimeAddr address) const {
    return std::partition_point(
        mappings_.begin(), mappings_.end(),
        [address](const Mapping& mapping) { return mapping.end <= address; });
  }

  std::vector<Mapping> mappings_;
};

}  // namespace unwindfs::process
