#include "fs/cli/selection_values.h"

#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <ctime>
#include <optional>

#include "convert/base/pattern.h"
#include "fs/cli/option_values.h"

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

// Grafana and systemd mean months by that unit.
bool HasCapitalM(std::string_view text) {
  const auto is_letter = [text](size_t at) {
    return at < text.size() && std::isalpha(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == 'M' && !is_letter(at - 1) && !is_letter(at + 1)) return true;
  }
  return false;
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

// The parts of a time of day, in any order, and each at most once.
class TimeParser {
 public:
  TimeParser(std::string_view text, time_t now) : text_(text), now_(now) {
    localtime_r(&now, &fields_);
    fields_.tm_hour = fields_.tm_min = fields_.tm_sec = 0;
  }

  std::optional<int64_t> ParseNs() && {
    while (!text_.empty()) {
      if (TakePrefix(text_, " ") || TakePrefix(text_, ",") || TakePrefix(text_, "at ")) continue;
      if (!(Once(has_clock_, &TimeParser::TakeClock) || Once(has_date_, &TimeParser::TakeDate) ||
            Once(has_weekday_, &TimeParser::TakeWeekday) ||
            (has_clock_ && Once(has_zone_, &TimeParser::TakeZone)) ||
            (lacks_year_ && TakeYear()))) {
        return std::nullopt;
      }
    }
    if (!has_clock_ && !has_date_ && !has_weekday_) return std::nullopt;
    if (!has_date_) GoBack(days_since_weekday_);
    if (lacks_year_ && Seconds().value_or(kMaxSeconds) > now_) --fields_.tm_year;
    const std::optional<time_t> seconds = Seconds();
    if (!seconds || *seconds < 0 || *seconds > kMaxSeconds) return std::nullopt;
    return *seconds * kNsInASecond + fraction_ns_;
  }

 private:
  bool Once(bool& is_taken, bool (TimeParser::*take)()) {
    const TimeParser before = *this;
    if (!is_taken && (this->*take)()) return is_taken = true;
    *this = before;
    return false;
  }
  bool Take(const char* format) { return TakeFields(text_, format, fields_); }

  bool TakeClock() {
    if (TakePrefix(text_, "midnight")) return true;
    if (TakePrefix(text_, "noon")) {
      fields_.tm_hour = 12;
      return true;
    }
    for (const char* format : {"%I:%M:%S %p", "%I:%M %p", "%I %p"}) {
      if (Take(format)) return true;
    }
    if (!Take("%H:%M")) return false;
    if (Take(":%S")) fraction_ns_ = TakeFractionNs(text_);
    // 09:00-10:00 is more likely a range than a time with its zone.
    return has_iso_date_ || !text_.starts_with('-');
  }

  bool TakeDate() {
    if (TakePrefix(text_, "today")) return true;
    if (TakePrefix(text_, "yesterday")) return GoBack(1);
    if (TakePrefix(text_, "tomorrow")) return GoBack(-1);
    if (Take("%Y-%m-%d") || Take("%Y/%m/%d")) {
      has_iso_date_ = true;
      // What follows a T must be the clock.
      return !TakePrefix(text_, "t") || Once(has_clock_, &TimeParser::TakeClock);
    }
    // strptime would take "dec 2026" for the 20th.
    lacks_year_ = Take("%d %b") || (Take("%b %d") && text_.find_first_of("0123456789") != 0);
    return lacks_year_;
  }

  bool TakeYear() {
    lacks_year_ = false;
    return Take("%Y");
  }

  // The latest such day.
  bool TakeWeekday() {
    const bool is_last = TakePrefix(text_, "last ");
    tm day{};
    if (!TakeFields(text_, "%a", day)) return false;
    days_since_weekday_ = (fields_.tm_wday - day.tm_wday + 7) % 7;
    if (is_last && days_since_weekday_ == 0) days_since_weekday_ = 7;
    return true;
  }

  bool TakeZone() {
    if (TakePrefix(text_, "utc") || TakePrefix(text_, "gmt") || TakePrefix(text_, "z")) return true;
    tm zone{};
    if (!TakeFields(text_, "%z", zone)) return false;
    zone_seconds_ = zone.tm_gmtoff;
    return zone_seconds_ >= int64_t{-12} * 3600;
  }

  // By the calendar, whose days are not all of 24 hours.
  bool GoBack(int days) {
    fields_.tm_mday -= days;
    return timegm(&fields_) != -1;
  }

  std::optional<time_t> Seconds() const {
    tm fields = fields_;
    fields.tm_isdst = -1;
    const time_t seconds = has_zone_ ? timegm(&fields) - zone_seconds_ : mktime(&fields);
    // Both functions turn 30 February into March.
    return fields.tm_mday == fields_.tm_mday ? std::optional(seconds) : std::nullopt;
  }

  std::string_view text_;
  time_t now_;
  tm fields_{};
  int64_t fraction_ns_ = 0;
  int64_t zone_seconds_ = 0;
  int days_since_weekday_ = 0;
  bool has_clock_ = false;
  bool has_date_ = false;
  bool has_iso_date_ = false;
  bool has_weekday_ = false;
  bool has_zone_ = false;
  bool lacks_year_ = false;
};

}  // namespace

Result<profile::TimeBound> ParseTime(std::string_view text, int64_t now_ns) {
  if (HasCapitalM(text)) return Fail("M may mean months or minutes: write 30d, or 1m");
  const std::string tidy = TidyTime(text);
  std::string_view rest = tidy;
  if (tidy == "now") return profile::TimeBound{.ns = now_ns};
  if (TakePrefix(rest, "+")) {
    if (const auto ns = ParseOffsetNs(rest))
      return profile::TimeBound{.ns = *ns, .is_relative = true};
  } else if (TakePrefix(rest, "-") || TakePrefix(rest, "now-") || TakePrefix(rest, "now -")) {
    if (const auto ns = ParseOffsetNs(rest)) return profile::TimeBound{.ns = now_ns - *ns};
  } else if (tidy.ends_with("ago")) {
    rest.remove_suffix(3);
    const bool is_one = TakePrefix(rest, "a ") || TakePrefix(rest, "an ");
    if (const auto ns = ParseOffsetNs(fmt::format("{}{}", is_one ? "1" : "", rest)))
      return profile::TimeBound{.ns = now_ns - *ns};
  } else if (TakePrefix(rest, "@")) {
    if (const auto ns = ParseOffsetNs(fmt::format("{}s", rest)))
      return profile::TimeBound{.ns = *ns};
  } else if (const auto ns = TimeParser(tidy, now_ns / kNsInASecond).ParseNs()) {
    return profile::TimeBound{.ns = *ns};
  }
  return Fail(
      "expected a time: 2026-12-25T14:00:05 (local, or with Z or +01:00), 2026-12-25, 14:00 "
      "(today), 'yesterday 14:00', 'monday 2pm', -2h (before now) or +1.5s (after each profile's "
      "first sample)");
}

Result<int64_t> ParseStepNs(std::string_view text) {
  const std::string tidy = TidyTime(text);
  const bool is_bare = tidy.find_first_not_of(".0123456789") == std::string::npos;
  // "hour" is one hour, and a number alone is of seconds, as for every duration.
  const bool is_unit = tidy.find_first_of("0123456789") == std::string::npos;
  const auto span = ParseSpan((is_unit ? "1" : "") + std::string(text) + (is_bare ? "s" : ""),
                              std::chrono::microseconds(1));
  if (span && span->count() >= 1000 && !tidy.empty()) return span->count();
  return Fail("expected a duration such as 100ms, 30s, 5m, 1h or 1d");
}

std::string FormatTime(int64_t time_of_day_ns) {
  const time_t seconds = time_of_day_ns / kNsInASecond;
  tm fields{};
  localtime_r(&seconds, &fields);
  std::array<char, 32> text{};
  return {text.data(), strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &fields)};
}

Result<> AddPattern(std::string_view text, std::string& pattern) {
  constexpr std::string_view kSpecial = "\\^$.|?*+()[]{}";
  std::string literal;
  for (const char c : text) {
    if (kSpecial.find(c) != std::string_view::npos) literal += '\\';
    literal += c;
  }
  if (const Result<Pattern> compiled = Pattern::Compile(text); !compiled) {
    return Fail(
        "{}; expected a regular expression as in Perl, such as 'redis' or '^parse_(header|body)$', "
        "which may match any part of a name; for this very text, give '{}'",
        compiled.error().message, literal);
  }
  // A copied name such as gzip+0x4290 does not match itself. PCRE's options must come first.
  const std::string either = literal == text || text.starts_with("(*")
                                 ? std::string(text)
                                 : fmt::format("^{}$|{}", literal, text);
  pattern = pattern.empty() ? either : fmt::format("(?:{})|(?:{})", pattern, either);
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
