#include "convert/profile/row_sort.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

// Most rows begin as an earlier one does, and few numbers make equal rows common.
std::vector<std::vector<uint32_t>> PickRows() {
  std::vector<std::vector<uint32_t>> rows(PickBelow(60));
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i > 0) rows[i] = rows[PickBelow(i)];
    rows[i].resize(PickBelow(rows[i].size() + 1));
    for (uint64_t more = PickBelow(5); more > 0; --more) rows[i].push_back(PickBelow(3));
  }
  return rows;
}

TEST(RowSort, AgreesWithAStableSortAndSaysWhatNeighboursShare) {
  CheckSeededProperty(200, [] {
    const std::vector<std::vector<uint32_t>> rows = PickRows();
    std::vector<profile::SortedRow> sorted;
    sorted.reserve(rows.size());
    for (uint32_t i = 0; i < rows.size(); ++i) sorted.push_back({.numbers = rows[i], .index = i});
    profile::SortRows(sorted);

    std::vector<uint32_t> expected(rows.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, [&](uint32_t a, uint32_t b) { return rows[a] < rows[b]; });
    std::vector<uint32_t> before;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::vector<uint32_t>& row = rows[expected[i]];
      RC_ASSERT(sorted[i].index == expected[i]);
      const uint32_t shared = std::ranges::mismatch(row, before).in1 - row.begin();
      RC_ASSERT(sorted[i].shared == shared);
      before = row;
    }
  });
}

}  // namespace
}  // namespace unwindfs
