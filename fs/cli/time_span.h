// Lengths of time as people type them, for every option that takes one.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace unwindfs::cli {

// A longer span is taken as this. Nanoseconds overflow at 292 years, and a span is added to a time.
inline constexpr std::chrono::nanoseconds kLongestSpan = std::chrono::years(200);

// Numbers with units, from `finest_unit` to weeks: "1.5s", "1d 12h", "2 weeks".
std::optional<std::chrono::nanoseconds> ParseSpan(std::string_view text,
                                                  std::chrono::nanoseconds finest_unit);

}  // namespace unwindfs::cli
