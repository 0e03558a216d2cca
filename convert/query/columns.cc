#include "convert/query/columns.h"

#include <algorithm>
#include <string_view>

namespace unwindfs::query {
namespace {

// Modifiers such as u and k, which say what is counted, stay.
std::string WithoutSamplingTerms(std::string_view name) {
  for (const std::string_view term : {"/freq=", "/period=", "/call-graph=", "/stack-size="}) {
    name = name.substr(0, name.find(term));
  }
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos ||
      name.find_first_not_of("ukhIGHpPSDWebR", colon + 1) != std::string_view::npos) {
    return std::string(name);
  }
  std::string modifiers(name.substr(colon + 1));
  std::erase_if(modifiers, [](char c) { return c != 'u' && c != 'k'; });
  return std::string(name.substr(0, colon)) + (modifiers.size() == 1 ? ":" + modifiers : "");
}

}  // namespace

bool MeasureTheSame(const profile::EventTotals& a, const profile::EventTotals& b) {
  if (a.unit != b.unit || a.kind != b.kind) return false;
  const bool are_clocks =
      a.kind == profile::EventKind::kCpu && a.unit == profile::Unit::kNanoseconds;
  return are_clocks || WithoutSamplingTerms(a.name) == WithoutSamplingTerms(b.name);
}

Failure CannotBeAdded(std::string_view first_input, std::string_view first_event,
                      std::string_view input, std::string_view event) {
  return Fail("{} has {} and {} has {}, which cannot be added or compared: choose one with --event",
              first_input, first_event, input, event);
}

std::vector<std::optional<size_t>> AssignColumns(const std::vector<profile::EventTotals>& events,
                                                 const std::vector<bool>& is_wanted,
                                                 std::vector<profile::EventTotals>& columns) {
  std::vector<std::optional<size_t>> column_of(events.size());
  // Two events of one profile are never added, so those with a column's very name choose first.
  for (const bool needs_name : {true, false}) {
    for (size_t event = 0; event < events.size(); ++event) {
      if (!is_wanted[event]) continue;
      for (size_t column = 0; column < columns.size() && !column_of[event]; ++column) {
        if (MeasureTheSame(events[event], columns[column]) &&
            (!needs_name || events[event].name == columns[column].name) &&
            std::ranges::count(column_of, std::optional(column)) == 0) {
          column_of[event] = column;
        }
      }
      if (needs_name || column_of[event]) continue;
      column_of[event] = columns.size();
      columns.push_back(events[event]);
    }
  }
  for (size_t event = 0; event < events.size(); ++event) {
    if (!column_of[event]) continue;
    uint64_t& interval_ns = columns[*column_of[event]].interval_ns;
    if (interval_ns != events[event].interval_ns) interval_ns = 0;
  }
  return column_of;
}

}  // namespace unwindfs::query
