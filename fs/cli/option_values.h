// The kinds of value that options take. An error says what was expected.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::cli {

Result<bool> ParseFlag(std::string_view text);
Result<uint64_t> ParseCount(std::string_view text, uint64_t min, uint64_t max);
// Bytes, or a number with K, M, G or T, which are powers of 1024: "10G", "1.5GiB".
Result<uint64_t> ParseSize(std::string_view text);
// Seconds, or numbers with units from seconds to weeks: "90", "7d", "1.5h", "1d 12h", "2 weeks".
Result<std::chrono::seconds> ParseDuration(std::string_view text);
// The position of `text` in a list such as "all|user|kernel".
Result<size_t> ParseChoice(std::string_view text, std::string_view choices);
// A name or a number.
Result<gid_t> ParseGroup(std::string_view text);
// Absolute, since a daemon leaves its directory. Expands "~/", which a shell does not after "=".
Result<std::string> ParsePath(std::string_view text);

// Empty if none is close.
std::string_view ClosestWord(std::string_view typed, std::span<const std::string_view> words);
// "; did you mean 'PREFIXword'?" for the closest of `words`, or nothing if none is close.
std::string Suggestion(std::string_view typed, std::span<const std::string_view> words,
                       std::string_view prefix = "");

// A longer span is taken as this. Nanoseconds overflow at 292 years, and a span is added to a time.
inline constexpr std::chrono::nanoseconds kLongestSpan = std::chrono::years(200);

// Numbers with units, from `finest_unit` to weeks: "1.5s", "1d 12h", "2 weeks".
std::optional<std::chrono::nanoseconds> ParseSpan(std::string_view text,
                                                  std::chrono::nanoseconds finest_unit);

}  // namespace unwindfs::cli
