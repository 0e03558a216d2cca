#include "convert/audit/environment.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace unwindfs::audit {
namespace {

constexpr size_t kMaxEnvironmentNames = 1000;
constexpr size_t kMaxEnvironmentNameSize = 64;

// The NAME of "NAME=value", or nothing. A token in base 32 or 64 also ends in '=', and must not be
// printed as a name: so there must be a value, and a name keeps to one case.
std::string_view EnvironmentNameOf(std::string_view entry) {
  const size_t equals = entry.substr(0, kMaxEnvironmentNameSize + 1).find('=');
  if (equals == std::string_view::npos || equals < 2) return {};
  const std::string_view name = entry.substr(0, equals);
  const std::string_view value = entry.substr(equals + 1);
  const auto only = [&](auto is_letter) {
    return std::all_of(name.begin(), name.end(),
                       [&](char c) { return is_letter(c) || absl::ascii_isdigit(c) || c == '_'; });
  };
  if (value.empty() || value[0] == '=' || absl::ascii_isdigit(name[0])) return {};
  return only(absl::ascii_isupper) || only(absl::ascii_islower) ? name : std::string_view();
}

}  // namespace

void FindEnvironmentNames(Bytes stack, EnvironmentNames& names) {
  const std::string_view text = AsText(stack);
  // An environment is a run of strings, so one match with no neighbour is taken for chance.
  std::string_view previous;
  size_t previous_end = 0;
  for (size_t equals = text.find('='); equals != std::string_view::npos;) {
    const size_t start = text.rfind('\0', equals) + 1;
    const size_t end = std::min(text.find('\0', equals), text.size());
    // The string at the very start may be the tail of a value.
    const std::string_view name =
        start == 0 ? std::string_view() : EnvironmentNameOf(text.substr(start, end - start));
    if (!name.empty() && !previous.empty() && start == previous_end + 1) {
      for (const std::string_view found : {previous, name}) {
        if (names.size() < kMaxEnvironmentNames && !names.contains(found)) names.emplace(found);
      }
    }
    previous = name;
    previous_end = end;
    equals = text.find('=', end);
  }
}

}  // namespace unwindfs::audit
