#include "fs/cli/option_values.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/text.h"
#include "fs/job/user_database.h"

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

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Result<bool> ParseFlag(std::string_view text) {
  if (text.empty() || text == "yes" || text == "true" || text == "on" || text == "1") return true;
  if (text == "no" || text == "false" || text == "off" || text == "0") return false;
  return Fail("expected no value, yes or no");
}

Result<uint64_t> ParseCount(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc() && end == text.end() && count >= min && count <= max) return count;
  return Fail("expected a whole number from {} to {}", min, max);
}

Result<uint64_t> ParseSize(std::string_view text) {
  double number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
  std::string_view unit(end, text.end());
  const size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(std::toupper(unit[0]));
  if (power != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "iB" ? 2 : 1);
  }
  if ((unit.empty() || unit == "B") && number >= 0 && number < 0x1p63) {
    return static_cast<uint64_t>(number);
  }
  return Fail("expected a size such as 500M or 10G");
}

Result<std::chrono::seconds> ParseDuration(std::string_view text) {
  const bool is_bare = text.find_first_not_of(" .0123456789") == std::string_view::npos;
  const auto span = ParseSpan(std::string(text) + (is_bare ? "s" : ""), std::chrono::seconds(1));
  if (!span) return Fail("expected a duration such as 90s, 30m, 12h or 7d");
  return std::chrono::round<std::chrono::seconds>(*span);
}

Result<size_t> ParseChoice(std::string_view text, std::string_view choices) {
  std::vector<std::string_view> words;
  for (std::string_view rest = choices; !rest.empty();) {
    words.push_back(TakeUntil('|', rest));
    if (words.back() == text) return words.size() - 1;
  }
  return Fail("expected {}{}", choices, Suggestion(text, words));
}

Result<gid_t> ParseGroup(std::string_view text) {
  if (const std::optional<gid_t> gid = job::FindGroup(std::string(text))) return *gid;
  if (const Result<uint64_t> number = ParseCount(text, 0, UINT32_MAX - 1)) return *number;
  return Fail("there is no such group");
}

Result<std::string> ParsePath(std::string_view text) {
  const char* home = std::getenv("HOME");
  std::string path(text);
  if (home != nullptr && text.starts_with("~/")) path.replace(0, 1, home);
  std::error_code error;
  path = std::filesystem::absolute(path, error);
  if (error) return Fail("expected a path");
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string_view ClosestWord(std::string_view typed, std::span<const std::string_view> words) {
  const auto distance = [typed](std::string_view word) { return EditDistance(typed, word); };
  const auto best = std::ranges::min_element(words, {}, distance);
  if (best == words.end() || distance(*best) > std::min<size_t>(2, typed.size() / 2)) return "";
  return *best;
}

std::string Suggestion(std::string_view typed, std::span<const std::string_view> words,
                       std::string_view prefix) {
  const std::string_view best = ClosestWord(typed, words);
  return best.empty() ? "" : fmt::format("; did you mean '{}{}'?", prefix, best);
}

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
