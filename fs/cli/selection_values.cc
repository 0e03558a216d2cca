#include "fs/cli/selection_values.h"

#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <ctime>
#include <optional>

#include "convert/base/pattern.h"
#include "fs/cli/time_span.h"

namespace unwindfs::cli {
namespace {

constexpr int64_t kNsInASecond = 1'000'000'000;
// 64 bits of nanoseconds reach the year 2262.
constexpr int64_t kMaxSeconds = INT64_MAX / kNsInASecond - 1;

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

void SkipSpaces(std::string_view& text) {
  while (TakePrefix(text, " ")) continue;
}

// In lower case, trimmed, and with plain spaces and hyphens for those that come with pasted text.
std::string TidyTime(std::string_view text) {
  std::string tidy;
  while (!text.empty()) {
    if (TakePrefix(text, "\u2212") || TakePrefix(text, "\u2013")) {
      tidy += '-';
    } else if (TakePrefix(text, "\u00a0") || TakePrefix(text, "\u202f")) {
      tidy += ' ';
    } else {
      const auto c = static_cast<unsigned char>(text[0]);
      tidy += static_cast<char>(std::isspace(c) != 0 ? ' ' : std::tolower(c));
      text.remove_prefix(1);
    }
  }
  tidy.erase(tidy.find_last_not_of(' ') + 1);
  return tidy.erase(0, tidy.find_first_not_of(' '));
}

std::optional<int64_t> ParseOffsetNs(std::string_view text) {
  if (text == "0") return 0;
  const std::optional<std::chrono::nanoseconds> span = ParseSpan(text, std::chrono::nanoseconds(1));
  return span && *span < kLongestSpan ? std::optional(span->count()) : std::nullopt;
}

// `text` ends where a std::string does. On failure neither argument changes.
bool TakeFields(std::string_view& text, const char* format, tm& fields) {
  tm parsed = fields;
  const char* end = strptime(text.data(), format, &parsed);
  if (end == nullptr) return false;
  text.remove_prefix(end - text.data());
  fields = parsed;
  return true;
}

int64_t TakeFractionNs(std::string_view& text) {
  int64_t ns = 0;
  if (!TakePrefix(text, ".") && !TakePrefix(text, ",")) return 0;
  for (int64_t place = kNsInASecond / 10;
       !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) != 0; place /= 10) {
    ns += (text[0] - '0') * place;
    text.remove_prefix(1);
  }
  return ns;
}

std::optional<int64_t> ParseTimeOfDayNs(std::string_view text, time_t now) {
  tm fields{};
  localtime_r(&now, &fields);
  fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
  const bool has_date = TakeFields(text, "%Y-%m-%d", fields);
  int64_t fraction_ns = 0;
  if (!has_date || !text.empty()) {
    if (has_date && !TakePrefix(text, "t") && !text.starts_with(' ')) return std::nullopt;
    if (!TakeFields(text, "%H:%M", fields)) return std::nullopt;
    if (TakeFields(text, ":%S", fields)) fraction_ns = TakeFractionNs(text);
    SkipSpaces(text);
  }
  const tm typed = fields;
  time_t seconds = 0;
  if (text.empty()) {
    fields.tm_isdst = -1;
    seconds = mktime(&fields);
  } else {
    tm zone{};
    const bool is_utc = text == "z" || text == "utc" || text == "gmt";
    if (!is_utc && !(TakeFields(text, "%z", zone) && text.empty())) return std::nullopt;
    seconds = timegm(&fields) - zone.tm_gmtoff;
  }
  // Both functions turn 30 February into March.
  if (fields.tm_mday != typed.tm_mday || seconds < 0 || seconds > kMaxSeconds) return std::nullopt;
  return seconds * kNsInASecond + fraction_ns;
}

}  // namespace

Result<profile::TimeBound> ParseTime(std::string_view text, int64_t now_ns) {
  const std::string tidy = TidyTime(text);
  if (tidy == "now") return profile::TimeBound{.ns = now_ns};
  if (tidy.starts_with('+') || tidy.starts_with('-')) {
    if (const std::optional<int64_t> ns = ParseOffsetNs(std::string_view{tidy}.substr(1))) {
      return profile::TimeBound{.ns = tidy[0] == '+' ? *ns : now_ns - *ns,
                                .is_relative = tidy[0] == '+'};
    }
  } else if (const std::optional<int64_t> ns = ParseTimeOfDayNs(tidy, now_ns / kNsInASecond)) {
    return profile::TimeBound{.ns = *ns};
  }
  return Fail(
      "expected a time: 2026-12-25T14:00:05 (local, or with Z or +01:00), 2026-12-25, 14:00 "
      "(today), -2h (before now) or +1.5s (after each profile's first sample)");
}

std::string FormatTime(int64_t time_of_day_ns) {
  const time_t seconds = time_of_day_ns / kNsInASecond;
  tm fields{};
  localtime_r(&seconds, &fields);
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &fields)};
}

Result<> AddPattern(std::string_view text, std::string& pattern) {
  if (const Result<Pattern> compiled = Pattern::Compile(text); !compiled) {
    return Fail(
        "{}; expected a regular expression as in Perl, such as 'redis', '^parse_(header|body)$' "
        "or 'c\\+\\+', which may match any part of a name",
        compiled.error().message);
  }
  pattern = pattern.empty() ? std::string(text) : fmt::format("(?:{})|(?:{})", pattern, text);
  return {};
}

Result<> AddTaskIds(std::string_view text, std::vector<uint32_t>& ids) {
  // pidof puts spaces between them, and pgrep newlines.
  constexpr std::string_view kSeparators = ", \t\r\n";
  const size_t before = ids.size();
  for (size_t start = 0; (start = text.find_first_not_of(kSeparators)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.begin() + start, text.end(), ids.emplace_back());
    text.remove_prefix(end - text.begin());
    if (error != std::errc())
      return Fail("expected numbers with commas between them, such as 812,813");
  }
  return ids.size() > before ? Result<>() : Fail("expected a number, such as 812");
}

}  // namespace unwindfs::cli
