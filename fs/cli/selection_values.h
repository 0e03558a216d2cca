// The values that the options of a selection take. An error shows the accepted forms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/profile/selection.h"

namespace unwindfs::cli {

Result<profile::TimeBound> ParseTime(std::string_view text, int64_t now_ns);
Result<int64_t> ParseStepNs(std::string_view text);

// "2026-12-25 14:00:05" in the local zone, which ParseTime takes.
std::string FormatTime(int64_t time_of_day_ns);

// An option that is repeated takes what either of its values does.
Result<> AddPattern(std::string_view text, std::string& pattern);
Result<> AddTaskIds(std::string_view text, std::vector<uint32_t>& ids);

}  // namespace unwindfs::cli
