#include "convert/profile/top_table.h"

#include <algorithm>

#include <tuple>
#include "convert/profile/cgroup_label.h"
#include "convert/profile/short_name.h"

namespace unwindfs::profile {
namespace {

void KeepBestMatches(const std::string& typed, std::vector<TopRow>& named) {
  const FunctionMatch match(typed);
  std::optional<FunctionMatch::Rank> best = FunctionMatch::Rank::kPart;
  for (const TopRow& row : named) best = std::min(best, match.RankOf(row.name));
  std::erase_if(named, [&](const TopRow& row) { return match.RankOf(row.name) != best; });
  std::ranges::sort(named, {}, [](const TopRow& row) {
    return std::tuple(~row.now.total, ~row.base.total, std::string_view{row.name});
  });
}

}  // namespace

TopAmounts& TopAmounts::operator+=(const TopAmounts& other) {
  self += other.self;
  total += other.total;
  self_squares += other.self_squares;
  total_squares += other.total_squares;
  return *this;
}

void TopSummer::Add(std::vector<TopRow> rows, bool is_base) {
  for (TopRow& row : rows) {
    auto& [now, base] = rows_[{std::move(row.name), std::move(row.function)}];
    (is_base ? base : now) += row.now;
  }
}

std::vector<TopRow> TopSummer::Rows() const {
  std::vector<TopRow> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, amounts] : rows_) {
    rows.push_back({key.first, amounts.first, amounts.second, key.second});
  }
  return rows;
}

TopTable TableOf(const TopQuestion& question, std::vector<TopRow> rows, std::vector<TopRow> named) {
  if (question.grouping == Grouping::kCgroup) {
    for (TopRow& row : rows) row.label = CgroupLabel(row.name);
  }
  if (question.is_of_calls()) {
    KeepBestMatches(question.function, named);
    std::erase_if(rows, [&named](const TopRow& row) {
      return named.size() != 1 || row.function != named[0].name;
    });
  }
  return {.rows = std::move(rows), .named = std::move(named)};
}

}  // namespace unwindfs::profile
