#include "fs/cli/table_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "fs/cli/terminal.h"

namespace unwindfs::cli {

std::string Sentence(std::string_view text, TableSize size) {
  std::string lines;
  while (text.size() > size.columns) {
    const size_t space = std::min(text.rfind(' ', size.columns), text.find(' ', size.columns));
    if (space == std::string_view::npos) break;
    lines.append(text.substr(0, space)) += '\n';
    text.remove_prefix(space + 1);
  }
  return lines.append(text) + '\n';
}

std::string SummaryOf(const query::Side& side, profile::Unit unit) {
  return fmt::format("{} in {} of {}", profile::FormatAmount(side.weight, unit),
                     Counted(side.samples, "sample"), Counted(side.profiles, "profile"));
}

double PercentOf(double part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * part / static_cast<double>(whole);
}

nlohmann::ordered_json JsonHead(const query::Outcome& outcome) {
  return {{"event", outcome.event},
          {"unit", outcome.unit == profile::Unit::kNanoseconds ? "nanoseconds" : "count"},
          {"profiles", outcome.now.profiles},
          {"samples", outcome.now.samples},
          {"total", outcome.now.weight}};
}

}  // namespace unwindfs::cli
