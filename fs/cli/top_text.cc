#include "fs/cli/top_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include <optional>
#include "convert/base/text.h"
#include "convert/profile/sampling_noise.h"
#include "convert/profile/short_name.h"

namespace unwindfs::cli {
namespace {

// How the rows differ from their base, in the weights of the profile that is not the base.
class Changes {
 public:
  Changes(const query::Query& query, const query::Outcome& outcome)
      : factor_(query.as_shares ? query::ShareFactor(outcome) : 1),
        noise_(outcome.table.rows, outcome.table.whole, query.as_shares) {}

  double OfSelf(const profile::TopRow& row) const { return Between(row.now.self, row.base.self); }
  double OfTotal(const profile::TopRow& row) const {
    return Between(row.now.total, row.base.total);
  }
  bool SelfIsNoise(const profile::TopRow& row) const { return noise_.ExplainsSelf(row); }
  bool TotalIsNoise(const profile::TopRow& row) const { return noise_.ExplainsTotal(row); }

 private:
  double Between(uint64_t now, uint64_t base) const {
    return static_cast<double>(now) - factor_ * static_cast<double>(base);
  }

  double factor_;
  profile::SamplingNoise noise_;
};

// Without a base, a row's change is its weight.
void SortRows(const Changes& changes, TopOrder order, std::vector<profile::TopRow>& rows) {
  const auto key = [&](const profile::TopRow& row) {
    const double self = -std::abs(changes.OfSelf(row));
    const double total = -std::abs(changes.OfTotal(row));
    return std::tuple(order.by_total ? total : self, order.by_total ? self : total, ~row.now.self,
                      std::string_view{row.name}, std::string_view{row.function},
                      std::string_view{row.host});
  };
  std::ranges::sort(rows, {}, key);
}

// The start of the last characters of `text` that fit. Any but ASCII may take two cells.
size_t TailThatFits(std::string_view text, size_t cells) {
  size_t start = text.size();
  for (size_t at = text.size(); at-- > 0;) {
    const auto byte = static_cast<uint8_t>(text[at]);
    if ((byte & 0xc0) == 0x80) continue;
    const size_t width = byte < 0x80 || text.substr(at).starts_with("\u2026") ? 1 : 2;
    if (width > cells) break;
    cells -= width;
    start = at;
  }
  return start;
}

std::string HeadThatFits(std::string text, size_t cells) {
  while (TailThatFits(text, cells) > 0) {
    while ((text.back() & 0xc0) == 0x80) text.pop_back();
    text.pop_back();
  }
  return text;
}

// A function's own name, and a file's, are at the end.
std::string FittedName(std::string name, size_t cells, bool is_function) {
  if (is_function && TailThatFits(name, cells) > 0) {
    name = fmt::format("{}", fmt::join(profile::ShortNameParts(name), ""));
  }
  if (TailThatFits(name, cells) == 0) return name;
  return "\u2026" + name.substr(TailThatFits(name, cells - 1));
}

class TopTableWriter {
 public:
  TopTableWriter(const query::Query& query, const query::Outcome& outcome, const Changes& changes,
                 TableSize size)
      : query_(query), outcome_(outcome), table_(outcome.table), changes_(changes), size_(size) {}

  std::string Write(std::optional<uint64_t> wanted) && {
    Heading();
    // A line for what is left out, and one for the prompt.
    const size_t used = std::ranges::count(text_, '\n') + 2;
    const size_t fitting = std::max(size_.lines, used + 2) - used;
    size_t shown = 0;
    for (size_t lines = 0; shown < std::min(table_.rows.size(), wanted.value_or(SIZE_MAX));
         ++shown) {
      lines += table_.rows[shown].source ? 2 : 1;
      if (!wanted && lines > fitting) break;
      Row(table_.rows[shown]);
    }
    if (shown < table_.rows.size() && !wanted) {
      Say(fmt::format("and {} more, which -n or a pipe gets", table_.rows.size() - shown));
    }
    return std::move(text_);
  }

 private:
  std::string Amount(uint64_t weight) const { return profile::FormatAmount(weight, outcome_.unit); }
  std::string Share(uint64_t weight, const query::Side& side) const {
    return fmt::format("{:.1f}%", PercentOf(static_cast<double>(weight), side.weight));
  }
  std::string Change(double change, bool is_noise) const {
    const std::string size =
        query_.as_shares ? fmt::format("{:.1f}%", PercentOf(std::abs(change), outcome_.now.weight))
                         : Amount(static_cast<uint64_t>(std::min(std::abs(change), 1e19)));
    return fmt::format("{}{}{}", change < 0 ? "-" : "+", size, is_noise ? "~" : " ");
  }

  std::string Figures(const profile::TopRow& row) const {
    if (!query_.has_base) {
      return fmt::format(kPlainColumns, Amount(row.now.self), Share(row.now.self, outcome_.now),
                         Amount(row.now.total), Share(row.now.total, outcome_.now));
    }
    const auto figure = [this](uint64_t weight, const query::Side& side) {
      return query_.as_shares ? Share(weight, side) : Amount(weight);
    };
    return fmt::format(kComparedColumns, Change(changes_.OfSelf(row), changes_.SelfIsNoise(row)),
                       figure(row.base.self, outcome_.base), figure(row.now.self, outcome_.now),
                       Change(changes_.OfTotal(row), changes_.TotalIsNoise(row)));
  }

  void Heading() {
    // In the order of Grouping.
    constexpr auto kRowNames =
        std::to_array({"FUNCTION", "LINE  FUNCTION", "LIBRARY", "COMM", "PID", "HOST", "CGROUP",
                       "RECORDING", "TIME", "CALLER", "CALLEE"});
    Say(fmt::format("{}: {}", outcome_.event, SummaryOf(outcome_.now, outcome_.unit)));
    if (query_.has_base) {
      Say("base: " + SummaryOf(outcome_.base, outcome_.unit));
      Say(fmt::format("Changes in {}. ~ marks those within sampling noise.",
                      query_.as_shares ? "shares of the total" : "amounts (or --shares)"));
    }
    if (!outcome_.loss.empty()) Say(fmt::format("Incomplete: {}.", outcome_.loss));
    text_ += '\n';
    const std::string titles =
        query_.has_base
            ? fmt::format(kComparedColumns, "SELF +/- ", "BASE SELF", "SELF", "TOTAL +/- ")
            : fmt::format(kPlainColumns, "SELF", "%", "TOTAL", "%");
    if (query_.top.is_of_calls()) {
      text_ += titles + "FUNCTION\n";
      Row(table_.named[0]);
      text_ += '\n';
    }
    const std::string_view name = kRowNames.at(static_cast<size_t>(query_.top.grouping));
    text_.append(titles).append(name.substr(0, CellsBeside(titles))) += '\n';
  }

  void Say(std::string_view text) { text_ += Sentence(text, size_); }

  size_t CellsBeside(const std::string& figures) const {
    constexpr size_t kNarrowestName = 6;
    return std::max(size_.columns, figures.size() + kNarrowestName) - figures.size();
  }

  // The first text has up to `first_cells`, and the second what is left, if that is of any use.
  static std::string Both(const std::string& first, size_t first_cells, const std::string& second,
                          bool is_function, size_t cells) {
    constexpr size_t kGap = 2;
    constexpr size_t kNarrowestSecond = 8;
    std::string text = FittedName(first, first_cells, false);
    const size_t used = std::min(text.size(), first_cells) + kGap;
    if (second.empty() || used + kNarrowestSecond > cells) return text;
    return text + std::string(kGap, ' ') + FittedName(second, cells - used, is_function);
  }

  std::string NameOf(const profile::TopRow& row, size_t cells) const {
    using enum profile::Grouping;
    switch (query_.top.grouping) {
      case kLine: {
        const bool fits = row.name.size() + row.function.size() + 2 <= cells;
        return Both(fits ? row.name : std::string(BaseName(row.name)), cells, row.function, true,
                    cells);
      }
      case kPid:
        return Both(row.name + " " + row.label, cells, has_hosts_ ? row.host : "", false, cells);
      case kCgroup:
        return Both(row.label, cells, row.label == row.name ? "" : row.name, false, cells);
      default:
        return FittedName(row.name, cells,
                          query_.top.grouping == kFunction || query_.top.is_of_calls());
    }
  }

  void Row(const profile::TopRow& row) {
    const std::string figures = Figures(row);
    const size_t cells = CellsBeside(figures);
    text_ += figures + NameOf(row, cells) + "\n";
    if (!row.source) return;
    const std::string source = HeadThatFits("| " + *row.source, cells);
    text_ += std::string(figures.size(), ' ') + source + "\n";
  }

  static constexpr std::string_view kPlainColumns = "{:>8} {:>6} {:>8} {:>6}  ";
  static constexpr std::string_view kComparedColumns = "{:>10} {:>9} {:>8} {:>10} ";

  const query::Query& query_;
  const query::Outcome& outcome_;
  const profile::TopTable& table_;
  const Changes& changes_;
  const TableSize size_;
  const bool has_hosts_ = std::ranges::any_of(
      table_.rows, [this](const profile::TopRow& row) { return row.host != table_.rows[0].host; });
  std::string text_;
};

nlohmann::ordered_json RowJson(const query::Query& query, const Changes& changes, TopOrder order,
                               const profile::TopRow& row) {
  nlohmann::ordered_json node = {
      {"name", row.name}, {"self", row.now.self}, {"total", row.now.total}};
  if (query.top.grouping == profile::Grouping::kLine) node["function"] = row.function;
  if (row.source) node["source"] = *row.source;
  if (query.top.grouping == profile::Grouping::kPid) node["comm"] = row.label;
  if (!row.host.empty()) node["host"] = row.host;
  if (query.top.grouping == profile::Grouping::kCgroup) node["label"] = row.label;
  if (!query.has_base) return node;
  node["base_self"] = row.base.self;
  node["base_total"] = row.base.total;
  node["within_noise"] = order.by_total ? changes.TotalIsNoise(row) : changes.SelfIsNoise(row);
  return node;
}

}  // namespace

std::string TopText(const query::Query& query, query::Outcome outcome, TopOrder order,
                    TableSize size) {
  const Changes changes(query, outcome);
  SortRows(changes, order, outcome.table.rows);
  return TopTableWriter(query, outcome, changes, size).Write(order.rows);
}

std::string TopJson(const query::Query& query, query::Outcome outcome, TopOrder order) {
  const Changes changes(query, outcome);
  std::vector<profile::TopRow>& rows = outcome.table.rows;
  SortRows(changes, order, rows);
  rows.resize(std::min(rows.size(), order.rows.value_or(SIZE_MAX)));
  nlohmann::ordered_json json = JsonHead(outcome);
  if (query.has_base) {
    json["base_total"] = outcome.base.weight;
    json["compares"] = query.as_shares ? "shares" : "amounts";
  }
  if (query.top.is_of_calls())
    json["function"] = RowJson(query, changes, order, outcome.table.named[0]);
  nlohmann::ordered_json& nodes = json["rows"] = nlohmann::ordered_json::array();
  for (const profile::TopRow& row : rows) nodes.push_back(RowJson(query, changes, order, row));
  return json.dump(2) + "\n";
}

}  // namespace unwindfs::cli
