#include "fs/cli/window_name.h"

#include <algorithm>
#include <charconv>
#include <chrono>

namespace unwindfs::cli {
namespace {

// A 0 in the form stands for any digit.
bool StartsInForm(std::string_view text, std::string_view form) {
  return std::ranges::equal(text.substr(0, form.size()), form, [](char c, char wanted) {
    return wanted == '0' ? c >= '0' && c <= '9' : c == wanted;
  });
}

int DigitsAt(std::string_view text, size_t at, size_t count) {
  int number = 0;
  std::from_chars(text.data() + at, text.data() + at + count, number);
  return number;
}

}  // namespace

std::optional<int64_t> StartOfDayNamed(std::string_view day) {
  constexpr std::string_view kForm = "2000-00-00";
  if (day.size() != kForm.size() || !StartsInForm(day, kForm)) return std::nullopt;
  const int year = DigitsAt(day, 0, 4);
  const auto date = std::chrono::year(year) / DigitsAt(day, 5, 2) / DigitsAt(day, 8, 2);
  // 64 bits of nanoseconds reach the year 2262.
  if (!date.ok() || year > 2261) return std::nullopt;
  return std::chrono::sys_days{date}.time_since_epoch() / std::chrono::nanoseconds{1};
}

std::optional<int64_t> StartOfWindowNamed(std::string_view day, std::string_view name) {
  // The second window of one second is 140000_2.data.
  const bool is_window =
      name.ends_with(".data") && StartsInForm(name, name.size() == 11 ? "000000" : "000000_0");
  const std::optional<int64_t> day_ns = is_window ? StartOfDayNamed(day) : std::nullopt;
  if (!day_ns) return std::nullopt;
  const int hours = DigitsAt(name, 0, 2);
  const int minutes = DigitsAt(name, 2, 2);
  const int seconds = DigitsAt(name, 4, 2);
  if (hours > 23 || minutes > 59 || seconds > 59) return std::nullopt;
  return *day_ns + ((hours * 60 + minutes) * 60 + seconds) * int64_t{1'000'000'000};
}

}  // namespace unwindfs::cli
