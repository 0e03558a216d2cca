#include "convert/profile/amount.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

namespace unwindfs::profile {

std::string FormatAmount(uint64_t weight, Unit unit) {
  const bool is_time = unit == Unit::kNanoseconds;
  if (weight < (is_time ? 1000 : 100'000)) return fmt::format("{}{}", weight, is_time ? " ns" : "");
  using Suffixes = std::array<std::string_view, 3>;
  const Suffixes suffixes = is_time ? Suffixes{"\u00b5s", "ms", "s"} : Suffixes{"k", "M", "G"};
  double value = static_cast<double>(weight) / 1000;
  size_t step = 0;
  for (; value >= 999.5 && step + 1 < suffixes.size(); ++step) value /= 1000;
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} {}", value, decimals, suffixes[step]);
}

}  // namespace unwindfs::profile
