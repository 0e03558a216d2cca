// Puts a conversion's report into words and into JSON. They reveal no more than the report does.
#pragma once

#include <string>
#include <string_view>

#include "convert/explain/name_coverage.h"
#include "convert/profile/report.h"

namespace unwindfs::explain {

// report.json and `explain --json`. These three end with a newline.
std::string ReportJson(const profile::Report& report, const NameCoverage& coverage = {});
// report.json when the conversion failed.
std::string FailureJson(std::string_view error);
// `explain`.
std::string ExplainText(const profile::Report& report, const NameCoverage& coverage = {});

// "perf lost 25 of 1000 samples (2.5%)". Empty when it lost nothing.
std::string LossText(const profile::Report& report);
// The same, and what to do about it.
std::string LossWarning(const profile::Report& report);

// One line to log as a warning, after the recording's name. Empty when no binary was missed.
std::string MissedBinariesWarning(const profile::Report& report);

}  // namespace unwindfs::explain
