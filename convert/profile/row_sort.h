// Sorts rows of numbers that have long beginnings in common, as stacks do from their root. It is a
// merge sort in which each row remembers how much it shares with the one before it, so no part of
// a row is compared twice.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace unwindfs::profile {

struct SortedRow {
  std::span<const uint32_t> numbers;
  uint32_t index = 0;   // The caller's own.
  uint32_t shared = 0;  // From SortRows: how many numbers it shares with the row before.
};

// Equal rows keep their order.
void SortRows(std::vector<SortedRow>& rows);

}  // namespace unwindfs::profile
