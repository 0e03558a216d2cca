#include "fs/cli/top_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include "convert/profile/sampling_noise.h"
#include "convert/profile/short_name.h"
#include "fs/cli/terminal.h"

namespace unwindfs::cli {
namespace {

// How the rows differ from their base, in the weights of the profile that is not the base.
class Changes {
 public:
  Changes(const query::Query& query, const query::Outcome& outcome)
      : factor_(query.as_shares ? query::ShareFactor(outcome) : 1),
        noise_(outcome.rows, query.as_shares) {}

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
void SortRows(const Changes& changes, std::vector<profile::TopRow>& rows) {
  const auto key = [&changes](const profile::TopRow& row) {
    return std::tuple(-std::abs(changes.OfSelf(row)), -std::abs(changes.OfTotal(row)),
                      ~row.now.self, std::string_view{row.name});
  };
  std::ranges::sort(rows, {}, key);
}

double PercentOf(double part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * part / static_cast<double>(whole);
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
  TopTableWriter(const query::Query& query, const query::Outcome& outcome, TableSize size)
      : query_(query), outcome_(outcome), changes_(query, outcome), size_(size) {}

  std::string Write() && {
    Heading();
    // A line for what is left out, and one for the prompt.
    const size_t used = std::ranges::count(text_, '\n') + 2;
    const size_t shown = std::min(outcome_.rows.size(), std::max(size_.lines, used + 1) - used);
    for (const profile::TopRow& row : std::span(outcome_.rows).first(shown))
      Line(Figures(row), row.name);
    if (shown < outcome_.rows.size()) {
      Sentence(fmt::format("and {} more, which a pipe gets", outcome_.rows.size() - shown));
    }
    return std::move(text_);
  }

 private:
  std::string Amount(uint64_t weight) const { return profile::FormatAmount(weight, outcome_.unit); }
  std::string Share(uint64_t weight, const query::Side& side) const {
    return fmt::format("{:.1f}%", PercentOf(static_cast<double>(weight), side.weight));
  }
  std::string Summary(const query::Side& side) const {
    return fmt::format("{} in {} of {}", Amount(side.weight), Counted(side.samples, "sample"),
                       Counted(side.profiles, "profile"));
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
    constexpr std::array<const char*, 4> kRowNames = {"FUNCTION", "LIBRARY", "COMM", "RECORDING"};
    Sentence(fmt::format("{}: {}", outcome_.event, Summary(outcome_.now)));
    if (query_.has_base) {
      Sentence("base: " + Summary(outcome_.base));
      Sentence(fmt::format("Changes in {}. ~ marks those within sampling noise.",
                           query_.as_shares ? "shares of the total" : "amounts (or --shares)"));
    }
    if (!outcome_.loss.empty()) Sentence(fmt::format("Incomplete: {}.", outcome_.loss));
    text_ += '\n';
    Line(query_.has_base
             ? fmt::format(kComparedColumns, "SELF +/- ", "BASE SELF", "SELF", "TOTAL +/- ")
             : fmt::format(kPlainColumns, "SELF", "%", "TOTAL", "%"),
         kRowNames.at(static_cast<size_t>(query_.grouping)));
  }

  // Breaks it between words.
  void Sentence(std::string_view text) {
    while (text.size() > size_.columns) {
      const size_t space = std::min(text.rfind(' ', size_.columns), text.find(' ', size_.columns));
      if (space == std::string_view::npos) break;
      text_.append(text.substr(0, space)) += '\n';
      text.remove_prefix(space + 1);
    }
    text_.append(text) += '\n';
  }

  void Line(const std::string& figures, const std::string& name) {
    constexpr size_t kNarrowestName = 6;
    const size_t cells = std::max(size_.columns, figures.size() + kNarrowestName) - figures.size();
    text_ +=
        figures + FittedName(name, cells, query_.grouping == profile::Grouping::kFunction) + "\n";
  }

  static constexpr std::string_view kPlainColumns = "{:>8} {:>6} {:>8} {:>6}  ";
  static constexpr std::string_view kComparedColumns = "{:>10} {:>9} {:>8} {:>10} ";

  const query::Query& query_;
  const query::Outcome& outcome_;
  const Changes changes_;
  const TableSize size_;
  std::string text_;
};

}  // namespace

std::string TopTable(const query::Query& query, query::Outcome outcome, TableSize size) {
  SortRows(Changes(query, outcome), outcome.rows);
  return TopTableWriter(query, outcome, size).Write();
}

std::string TopJson(const query::Query& query, query::Outcome outcome) {
  const Changes changes(query, outcome);
  SortRows(changes, outcome.rows);
  nlohmann::ordered_json json = {
      {"event", outcome.event},
      {"unit", outcome.unit == profile::Unit::kNanoseconds ? "nanoseconds" : "count"},
      {"profiles", outcome.now.profiles},
      {"samples", outcome.now.samples},
      {"total", outcome.now.weight}};
  if (query.has_base) {
    json["base_total"] = outcome.base.weight;
    json["compares"] = query.as_shares ? "shares" : "amounts";
  }
  nlohmann::ordered_json& rows = json["rows"] = nlohmann::ordered_json::array();
  for (const profile::TopRow& row : outcome.rows) {
    nlohmann::ordered_json& node = rows.emplace_back(nlohmann::ordered_json{
        {"name", row.name}, {"self", row.now.self}, {"total", row.now.total}});
    if (!query.has_base) continue;
    node["base_self"] = row.base.self;
    node["base_total"] = row.base.total;
    node["within_noise"] = changes.SelfIsNoise(row);
  }
  return json.dump(2) + "\n";
}

}  // namespace unwindfs::cli
