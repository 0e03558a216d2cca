#include "convert/export/captions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>
#include <string_view>

#include "convert/explain/explain.h"

namespace unwindfs::exports {

std::string SubjectCaption(const profile::Profile& profile, size_t event) {
  // A process goes by the last name of its main thread, or else by that of its first.
  std::map<uint32_t, std::string_view> names;
  for (const profile::Thread& thread : profile.threads) {
    if (thread.tid == thread.pid || !names.contains(thread.pid)) names[thread.pid] = thread.comm;
  }
  std::map<std::string_view, uint64_t> programs;
  for (const profile::StackTotals& stack : profile.stacks) {
    const uint32_t pid = profile.threads[stack.thread].pid;
    // The idle task is no program, however much of a quiet host it fills.
    if (stack.event == event) programs[names[pid]] += pid == 0 ? 0 : stack.weight;
  }
  const auto busiest =
      std::ranges::max_element(programs, {}, [](const auto& program) { return program.second; });
  std::string text(busiest == programs.end() ? "nothing" : busiest->first);
  if (programs.size() > 1) text += fmt::format(" and {} more", programs.size() - 1);
  if (profile.hosts.size() == 1) text += " on " + *profile.hosts.begin();
  if (profile.hosts.size() > 1) text += fmt::format(" on {} hosts", profile.hosts.size());
  return text;
}

std::string TitleCaption(const profile::Profile& profile, size_t event) {
  std::string text = SubjectCaption(profile, event);
  if (profile.start_wall_ns) {
    // Not local time, which would differ between the machines that make the export.
    const std::time_t seconds = *profile.start_wall_ns / 1'000'000'000;
    std::tm parts{};
    std::array<char, 32> date{};
    std::strftime(date.data(), date.size(), ", %F %T UTC", gmtime_r(&seconds, &parts));
    text += date.data();
  }
  if (profile.duration_ns() > 0) {
    text += ", for " + profile::FormatAmount(profile.duration_ns(), profile::Unit::kNanoseconds);
  }
  const profile::EventTotals& totals = profile.events[event];
  text += fmt::format(" \u2014 {}: ", totals.name);
  if (totals.kind != profile::EventKind::kMetric)
    text += fmt::format("{} samples, ", totals.samples);
  text += profile::FormatAmount(totals.weight, totals.unit);
  return totals.unit == profile::Unit::kCount ? text + " events" : text;
}

std::vector<std::string> WarningCaptions(const ExportInput& input) {
  std::vector<std::string> warnings;
  if (const std::string loss = explain::LossText(input.profile.report); !loss.empty()) {
    warnings.push_back(fmt::format("Incomplete: {}.", loss));
  }
  if (input.unread_inputs > 0) {
    warnings.push_back(
        fmt::format("Incomplete: {} of the inputs could not be read.", input.unread_inputs));
  }
  if (input.profile.report.salvaged) {
    warnings.emplace_back("Incomplete: the recording was not finished, so its end may be missing.");
  }
  if (!input.nameless.empty()) warnings.push_back(fmt::format("Unnamed: {}.", input.nameless));
  const std::vector<profile::EventTotals>& events = input.profile.events;
  if (events[input.event].kind == profile::EventKind::kSwitches) {
    const bool has_time =
        std::ranges::count(events, profile::EventKind::kMetric, &profile::EventTotals::kind) > 0;
    warnings.push_back(fmt::format(
        "Widths count switches, not time. For time, {}.",
        has_time ? "see --event off-cpu, or events/off-cpu/" : "use unwindfs record --wall"));
  }
  return warnings;
}

}  // namespace unwindfs::exports
