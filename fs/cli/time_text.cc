#include "fs/cli/time_text.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <utility>

#include <absl/strings/ascii.h>
#include "convert/base/text.h"
#include "convert/profile/sampling_noise.h"
#include "convert/profile/time_steps.h"
#include "fs/cli/selection_values.h"

namespace unwindfs::cli {
namespace {

constexpr int64_t kNsInOneSecond = 1'000'000'000;

// As many digits as times that are multiples of `unit_ns` need.
std::string FractionOf(int64_t time_ns, int64_t unit_ns) {
  if (unit_ns % kNsInOneSecond == 0) return "";
  const size_t digits = unit_ns % 1'000'000 == 0 ? 3 : unit_ns % 1000 == 0 ? 6 : 9;
  return fmt::format(".{:09}", time_ns % kNsInOneSecond).substr(0, digits + 1);
}

std::string UtcTime(int64_t time_ns, int64_t unit_ns) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}{}Z", fmt::gmtime(std::time_t{time_ns / kNsInOneSecond}),
                     FractionOf(time_ns, unit_ns));
}

std::string LocalTime(int64_t time_ns, int64_t step_ns) {
  const std::string text = FormatTime(time_ns);
  if (step_ns % (60 * kNsInOneSecond) == 0) return text.substr(0, text.rfind(':'));
  return text + FractionOf(time_ns, step_ns);
}

std::string StepLength(int64_t step_ns) {
  for (const auto& [unit_ns, name] : {std::pair(profile::kDayNs, "d"),
                                      {profile::kHourNs, "h"},
                                      {60 * kNsInOneSecond, "m"},
                                      {kNsInOneSecond, "s"},
                                      {1'000'000, "ms"}}) {
    if (step_ns % unit_ns == 0) return fmt::format("{}{}", step_ns / unit_ns, name);
  }
  return fmt::format("{}ns", step_ns);
}

// One word, which is also safe to show.
std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  const bool is_printable = EscapedText(text) == text;
  std::string word = is_printable ? "'" : "$'";
  for (const char c : text) {
    if (is_printable) {
      word += c == '\'' ? "'\\''" : std::string(1, c);
    } else {
      word += is_plain(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    }
  }
  return word + "'";
}

std::string BoundText(const profile::TimeBound& bound) {
  return bound.is_relative ? fmt::format("+{}ns", bound.ns) : UtcTime(bound.ns, bound.ns);
}

// It has no focus, since a share of the total is to be compared.
std::string ComparingCommand(const Invocation& invocation, const profile::TopTable& table,
                             size_t change) {
  constexpr auto kLeftOut =
      std::to_array<std::string_view>({"by", "step", "rows", "focus", "from", "to", "json"});
  const profile::Selection& selection = invocation.selection;
  const std::string at = UtcTime(table.steps[change].start_ns, table.step_ns);
  std::string command = "unwindfs top";
  for (const std::string& operand : invocation.operands) {
    command += " " + ShellWord(operand.size() > 1 && operand[0] == '-' ? "./" + operand : operand);
  }
  for (const auto& [name, value] : invocation.options) {
    if (std::ranges::count(kLeftOut, name) == 0)
      command += fmt::format(" --{}={}", name, ShellWord(value));
  }
  command += " --from " + at;
  if (selection.to) command += " --to " + BoundText(*selection.to);
  return fmt::format(
      "{} --base-from {} --base-to {} --shares", command,
      BoundText(selection.from.value_or(profile::TimeBound{table.steps[0].start_ns})), at);
}

double ShareOf(std::span<const profile::TimeStep> steps) {
  profile::TimeStep sum;
  for (const profile::TimeStep& step : steps) {
    sum.selected += step.selected;
    sum.all += step.all;
  }
  return PercentOf(static_cast<double>(sum.selected.weight), sum.all.weight);
}

// With -n, the latest.
std::span<const profile::TimeStep> ShownSteps(const Invocation& invocation,
                                              const profile::TopTable& table) {
  return std::span(table.steps)
      .last(std::min(table.steps.size(), invocation.order.rows.value_or(SIZE_MAX)));
}

std::string Bar(double part, size_t cells) {
  std::string bar;
  for (auto left = std::lround(part * static_cast<double>(cells)); left > 0; --left)
    bar += "\u2588";
  return bar.empty() && part > 0 ? "\u258f" : bar;
}

std::string StepRows(const Invocation& invocation, const query::Outcome& outcome, TableSize size) {
  const profile::TopTable& table = outcome.table;
  const bool has_focus = !invocation.selection.focus.empty();
  const auto height = [has_focus](const profile::TimeStep& step) {
    return has_focus ? ShareOf({&step, 1}) : static_cast<double>(step.selected.weight);
  };
  double highest = 0;
  for (const profile::TimeStep& step : table.steps) highest = std::max(highest, height(step));
  const size_t time_cells = LocalTime(0, table.step_ns).size();
  std::string text = fmt::format("{:<{}} {:>8} {:>8}{}\n", "TIME", time_cells, "RECORDED", "TOTAL",
                                 has_focus ? fmt::format(" {:>8} {:>6}", "ALL", "SHARE") : "");
  const size_t bar_cells =
      std::clamp<size_t>(size.columns, text.size() + 5, text.size() + 41) - text.size() - 1;
  for (const profile::TimeStep& step : ShownSteps(invocation, table)) {
    text += LocalTime(step.start_ns, table.step_ns);
    if (step.recorded_ns == 0 && step.all.empty()) {
      text += " no recording\n";
      continue;
    }
    text +=
        fmt::format(" {:>7.0f}%", PercentOf(static_cast<double>(step.recorded_ns), table.step_ns));
    if (step.all.empty()) {
      text += fmt::format(" {:>8}\n", "idle");
      continue;
    }
    text += fmt::format(" {:>8}", profile::FormatAmount(step.selected.weight, outcome.unit));
    if (has_focus) {
      text += fmt::format(" {:>8} {:>5.1f}%", profile::FormatAmount(step.all.weight, outcome.unit),
                          height(step));
    }
    if (height(step) > 0) text += "  " + Bar(height(step) / highest, bar_cells);
    text += '\n';
  }
  return text;
}

}  // namespace

std::string TimeText(const Invocation& invocation, const query::Outcome& outcome, TableSize size) {
  const profile::TopTable& table = outcome.table;
  std::string text =
      Sentence(fmt::format("{}: {}, in steps of {}", outcome.event,
                           SummaryOf(outcome.now, outcome.unit), StepLength(table.step_ns)),
               size);
  if (!outcome.loss.empty()) text += Sentence(fmt::format("Incomplete: {}.", outcome.loss), size);
  text += "\n" + StepRows(invocation, outcome, size);
  if (invocation.selection.focus.empty()) return text;
  const std::optional<size_t> change = profile::FindShareChange(table.steps);
  if (!change) return text + "\n" + Sentence("The share shows no clear change.", size);
  const std::span steps(table.steps);
  return text + "\n" +
         Sentence(fmt::format("The share changed at {}, from {:.1f}% to {:.1f}%. To compare:",
                              LocalTime(steps[*change].start_ns, table.step_ns),
                              ShareOf(steps.first(*change)), ShareOf(steps.subspan(*change))),
                  size) +
         ComparingCommand(invocation, table, *change) + "\n";
}

std::string TimeJson(const Invocation& invocation, const query::Outcome& outcome) {
  const profile::TopTable& table = outcome.table;
  nlohmann::ordered_json json = JsonHead(outcome);
  json["step_ns"] = table.step_ns;
  json["changed_at"] = nullptr;
  if (const std::optional<size_t> change = profile::FindShareChange(table.steps)) {
    json["changed_at"] = UtcTime(table.steps[*change].start_ns, table.step_ns);
    json["compare"] = ComparingCommand(invocation, table, *change);
  }
  nlohmann::ordered_json& rows = json["rows"] = nlohmann::ordered_json::array();
  for (const profile::TimeStep& step : ShownSteps(invocation, table)) {
    rows.push_back({{"name", UtcTime(step.start_ns, table.step_ns)},
                    {"self", step.selected.weight},
                    {"total", step.selected.weight},
                    {"all", step.all.weight},
                    {"recorded_ns", step.recorded_ns}});
  }
  return json.dump(2) + "\n";
}

}  // namespace unwindfs::cli
