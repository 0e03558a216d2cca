#include "fs/cli/time_span.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>

namespace unwindfs::cli {
namespace {

// Any start of a unit's name will do, and so will the plural of that. The first row that fits wins.
std::optional<std::chrono::nanoseconds> LengthOfUnit(std::string typed) {
  using namespace std::chrono_literals;
  constexpr auto kUnits =
      std::to_array<std::pair<std::string_view, std::chrono::nanoseconds>>({{"second", 1s},
                                                                            {"minute", 1min},
                                                                            {"hour", 1h},
                                                                            {"hr", 1h},
                                                                            {"day", 24h},
                                                                            {"week", 168h},
                                                                            {"msec", 1ms},
                                                                            {"usec", 1us},
                                                                            {"nsec", 1ns}});
  if (typed.empty() || typed == "M") return std::nullopt;  // Some programs mean months by that.
  absl::AsciiStrToLower(&typed);
  if (typed.size() > 2 && typed.ends_with('s')) typed.pop_back();
  for (const auto& [name, length] : kUnits) {
    if (name.starts_with(typed)) return length;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::chrono::nanoseconds> ParseSpan(std::string_view text,
                                                  std::chrono::nanoseconds finest_unit) {
  const auto skip_spaces = [&text] {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  };
  long double total_ns = 0;
  skip_spaces();
  do {
    double count = -1;
    text = {std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed).ptr,
            text.end()};
    skip_spaces();
    const std::string_view name = text.substr(0, text.find_first_of(" .0123456789"));
    text.remove_prefix(name.size());
    skip_spaces();
    const std::optional<std::chrono::nanoseconds> unit = LengthOfUnit(std::string(name));
    if (!std::isfinite(count) || count < 0 || !unit || *unit < finest_unit) return std::nullopt;
    total_ns += static_cast<long double>(count) * unit->count();
  } while (!text.empty());
  return std::chrono::nanoseconds(
      std::llround(std::min<long double>(total_ns, kLongestSpan.count())));
}

}  // namespace unwindfs::cli
