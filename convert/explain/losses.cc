// What perf could not record, in words.
#include <fmt/core.h>

#include <algorithm>

#include "convert/explain/advice.h"
#include "convert/explain/explain.h"

namespace unwindfs::explain {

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
