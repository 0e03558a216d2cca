// The words that head an export: whose profile it is, and what a reader should know of it. They are
// printable, and made only of the profile and its report, so they obey its policy.
#pragma once

#include <string>
#include <vector>

#include "convert/export/export.h"

namespace unwindfs::exports {

// The event's busiest program and the host: "redis-server and 12 more on db1".
std::string SubjectCaption(const profile::Profile& profile, size_t event);

// "app on db1, 2026-12-25 14:05:03 UTC, for 1.20 s — cpu-clock: 1190 samples, 1.19 s".
std::string TitleCaption(const profile::Profile& profile, size_t event);

// What would mislead a reader who did not know it. Often nothing.
std::vector<std::string> WarningCaptions(const ExportInput& input);

}  // namespace unwindfs::exports
