// The report in words.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "convert/base/text.h"
#include "convert/explain/advice.h"
#include "convert/explain/explain.h"

namespace unwindfs::explain {
namespace {

constexpr size_t kListedLibraries = 5;

std::string_view StopPhrase(Stop stop) {
  constexpr std::array<std::string_view, kStopCount> kPhrases = {
      "reached a root",           "outgrew the stack copy",  "no usable binary",
      "no unwind information",    "led outside mapped code", "unusable unwind information",
      "unsupported architecture", "no user stack",           "too deep for a record"};
  return kPhrases[static_cast<size_t>(stop)];
}

// Those in which chains stopped for this reason, most chains first.
std::vector<const profile::LibraryReport*> LibrariesBy(const profile::Report& report, Stop stop) {
  std::vector<const profile::LibraryReport*> libraries;
  for (const profile::LibraryReport& library : report.libraries) {
    if (library.stops[stop] > 0) libraries.push_back(&library);
  }
  std::stable_sort(libraries.begin(), libraries.end(), [stop](const auto* a, const auto* b) {
    return a->stops[stop] > b->stops[stop];
  });
  return libraries;
}

std::string_view WhyUnused(const profile::LibraryReport& library) {
  if (library.status == BinaryStatus::kChanged) return " (changed)";
  return library.status == BinaryStatus::kMissing ? " (missing or unreadable)" : "";
}

std::string StopLines(const profile::Report& report, Stop stop) {
  const uint64_t count = report.stops[stop];
  std::string text = fmt::format("{:>10} {:>6}  {}\n", count, ShareText(count, StackCount(report)),
                                 StopPhrase(stop));
  if (stop == Stop::kReachedRoot) return text;
  const auto libraries = LibrariesBy(report, stop);
  size_t index = 0;
  for (; index < std::min(libraries.size(), kListedLibraries); ++index) {
    if (index > 0 && !Matters(libraries[index]->stops[stop], report)) break;
    text += fmt::format("{:>27}  {}{}\n", libraries[index]->stops[stop],
                        EscapedText(libraries[index]->path),
                        stop == Stop::kNoBinary ? WhyUnused(*libraries[index]) : "");
  }
  if (libraries.size() > index) {
    text += fmt::format("{:>27}  and {} more\n", "", libraries.size() - index);
  }
  return text;
}

}  // namespace

std::string ExplainText(const profile::Report& report, const NameCoverage& coverage) {
  std::string advice;
  for (const std::string& line : Advice(report, coverage)) {
    advice += fmt::format("{}- {}\n", advice.empty() ? "\n" : "", line);
  }
  const uint64_t stacks = StackCount(report);
  std::string losses = LossText(report).empty() ? "" : LossWarning(report) + ".\n";
  if (report.unselected_samples > 0) {
    losses = fmt::format("They are a selection from {} samples.{}{}",
                         report.samples + report.unselected_samples,
                         losses.empty() ? "\n" : " In the whole recording, ", losses);
  }
  if (stacks == 0) {
    const bool has_chains = coverage.frames > coverage.samples;
    return fmt::format(
               "{} samples, none with a user stack to unwind.{}\n{}{}", report.samples,
               report.stack_copy_bytes == 0 ? " `perf record --call-graph dwarf` copies stacks."
                                            : "",
               has_chains ? "They have callchains already, so it is not known why those end.\n"
                          : "",
               losses) +
           UnnamedFramesText(coverage) + advice;
  }
  std::string text =
      fmt::format("{} samples, {} with a user stack. {} of those reach a root.\n", report.samples,
                  stacks, ShareText(report.stops[Stop::kReachedRoot], stacks));
  text += losses;
  text += StitchingText(report);
  text += UnnamedFramesText(coverage);
  if (report.jit_frames > 0) {
    text += fmt::format(
        "{} of {} frames were found by following frame pointers in JIT code, which can skip a "
        "caller.\n",
        report.jit_frames, report.frames);
  }
  if (report.inferred_jit_steps > 0) {
    text += fmt::format(
        "In {} stacks, JIT code seemed to have no frame of its own, so its callers are marked as "
        "inferred.\n",
        report.inferred_jit_steps);
  }
  if (report.analysed_frames > 0) {
    text += fmt::format(
        "{} of {} frames were found by analysing the instructions of code without unwind tables.\n",
        report.analysed_frames, report.frames);
  }
  text += fmt::format("\n{:>10} {:>6}  {}\n", "Stacks", "Share", "How the chain ends, and where");
  for (size_t index = 0; index < kStopCount; ++index) {
    const auto stop = static_cast<Stop>(index);
    if (stop != Stop::kNoUserStack && report.stops[stop] > 0) text += StopLines(report, stop);
  }
  return text + advice;
}

std::string MissedBinariesWarning(const profile::Report& report) {
  auto libraries = LibrariesBy(report, Stop::kNoBinary);
  std::erase_if(libraries,
                [](const profile::LibraryReport* library) { return !IsMissed(*library); });
  if (libraries.empty()) return "";
  uint64_t stacks = 0;
  std::string names;
  for (size_t index = 0; index < libraries.size(); ++index) {
    const profile::LibraryReport& library = *libraries[index];
    stacks += library.stops[Stop::kNoBinary];
    if (index >= kListedLibraries) continue;
    names +=
        fmt::format("{}{}{}", index > 0 ? ", " : "", EscapedText(library.path), WhyUnused(library));
  }
  if (libraries.size() > kListedLibraries) {
    names += fmt::format(" and {} more", libraries.size() - kListedLibraries);
  }
  return fmt::format(
      "{} of stacks are cut short for want of {}; `unwindfs explain` says what to do",
      ShareText(stacks, StackCount(report)), names);
}

std::string LossText(const profile::Report& report) {
  const uint64_t lost = report.lost_samples;
  const uint64_t others = report.lost_records - std::min(lost, report.lost_records);
  std::string text;
  if (lost > 0) {
    const uint64_t all = report.samples + report.unselected_samples + lost;
    text = fmt::format("{} of {} samples ({})", lost, all, ShareText(lost, all));
  }
  if (others > 0) {
    text += fmt::format("{}{} record{} of processes and mappings", lost > 0 ? " and " : "", others,
                        others == 1 ? "" : "s");
  }
  return text.empty() ? text : "perf lost " + text;
}

std::string LossWarning(const profile::Report& report) {
  const std::string text = LossText(report);
  return text.empty() ? text
                      : text + ": record with a larger -m, a lower -F or a smaller stack copy";
}

}  // namespace unwindfs::explain
