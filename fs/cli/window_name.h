// What the path of a window says: DIR/2026-12-30/140000.data starts at that time in UTC.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace unwindfs::cli {

// These give times of day, or nothing for any other name.
std::optional<int64_t> StartOfDayNamed(std::string_view day);
std::optional<int64_t> StartOfWindowNamed(std::string_view day, std::string_view name);

}  // namespace unwindfs::cli
