#include "convert/profile/row_sort.h"

#include <algorithm>

namespace unwindfs::profile {
namespace {

// The first row of each run always says how much it shares with the last row that was put out.
void MergeRows(std::span<SortedRow> left, std::span<SortedRow> right, SortedRow* out) {
  while (!left.empty() && !right.empty()) {
    SortedRow& a = left.front();
    SortedRow& b = right.front();
    bool is_left = a.shared > b.shared;
    if (a.shared == b.shared) {
      const auto [in_a, in_b] =
          std::ranges::mismatch(a.numbers.subspan(a.shared), b.numbers.subspan(b.shared));
      is_left = in_a == a.numbers.end() || (in_b != b.numbers.end() && *in_a < *in_b);
      (is_left ? b : a).shared = in_a - a.numbers.begin();
    }
    std::span<SortedRow>& from = is_left ? left : right;
    *out++ = from.front();
    from = from.subspan(1);
  }
  std::ranges::copy(left.empty() ? right : left, out);
}

// Both hold the same rows at first. Halving keeps the rows that are being merged in the cache.
void SortRowsInto(std::span<SortedRow> spare, std::span<SortedRow> sorted) {
  if (sorted.size() < 2) return;
  const size_t half = sorted.size() / 2;
  SortRowsInto(sorted.first(half), spare.first(half));
  SortRowsInto(sorted.subspan(half), spare.subspan(half));
  MergeRows(spare.first(half), spare.subspan(half), sorted.data());
}

}  // namespace

void SortRows(std::vector<SortedRow>& rows) {
  for (SortedRow& row : rows) row.shared = 0;
  std::vector<SortedRow> spare = rows;
  SortRowsInto(spare, rows);
}

}  // namespace unwindfs::profile
