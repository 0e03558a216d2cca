#include "convert/profile/top_table.h"

#include <algorithm>

#include "convert/profile/cgroup_label.h"
#include "convert/profile/function_match.h"

namespace unwindfs::profile {
namespace {

// A process goes by the name of its first thread, or if that has no samples of its busiest.
std::vector<TopRow> JoinedProcesses(std::vector<TopRow> rows) {
  std::ranges::sort(rows, {}, [](const TopRow& row) {
    return std::tuple(std::string_view{row.host}, std::string_view{row.name},
                      !row.is_of_first_thread, ~row.now.total, ~row.base.total,
                      std::string_view{row.label});
  });
  std::vector<TopRow> joined;
  for (TopRow& row : rows) {
    if (joined.empty() || joined.back().name != row.name || joined.back().host != row.host) {
      joined.push_back(std::move(row));
    } else {
      joined.back().now += row.now;
      joined.back().base += row.base;
    }
  }
  return joined;
}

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
    auto& [now, base] = rows_[{std::move(row.name), std::move(row.function), std::move(row.host),
                               std::move(row.label), row.is_of_first_thread}];
    (is_base ? base : now) += row.now;
  }
}

std::vector<TopRow> TopSummer::Rows() const {
  std::vector<TopRow> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, amounts] : rows_) {
    const auto& [name, function, host, label, is_of_first_thread] = key;
    rows.push_back(
        {name, amounts.first, amounts.second, function, host, label, is_of_first_thread});
  }
  return rows;
}

TopTable TableOf(const TopQuestion& question, std::vector<TopRow> rows, std::vector<TopRow> named) {
  if (question.grouping == Grouping::kPid) rows = JoinedProcesses(std::move(rows));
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
