#include "convert/sanitize/jit_names.h"

#include <algorithm>
#include <cctype>

namespace unwindfs::sanitize {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Where the script itself starts, in "f data:text/javascript,...".
size_t StartOfDataUrl(std::string_view name) {
  for (size_t at = 0; (at = name.find("data:", at)) != kNowhere; ++at) {
    const bool starts_word = at == 0 || std::string_view(" (*~^+:").find(name[at - 1]) != kNowhere;
    if (starts_word) return name.find(',', at) != kNowhere ? at + 5 : kNowhere;
  }
  return kNowhere;
}

// A query follows a slash, or a file's extension. Elsewhere these two characters are parts of
// names: Ruby's "empty?" and "Array#each", and JavaScript's "get #size".
size_t StartOfQuery(std::string_view name) {
  bool is_in_path = false;
  bool is_in_extension = false;
  for (size_t at = 0; at < name.size(); ++at) {
    const auto c = static_cast<unsigned char>(name[at]);
    const bool follows_extension = is_in_extension && name[at - 1] != '.';
    // "Set.empty?@file.rb" has no key after its question mark.
    const bool has_text = at + 1 < name.size() && name[at + 1] != '@' && name[at + 1] != ' ';
    if ((c == '?' || c == '#') && (is_in_path || (follows_extension && has_text))) return at;
    is_in_path = is_in_path || c == '/';
    is_in_extension =
        c == '.' || (is_in_extension && (std::islower(c) != 0 || std::isdigit(c) != 0));
  }
  return kNowhere;
}

}  // namespace

std::string_view LineAndColumnOf(std::string_view name) {
  size_t start = name.size();
  for (int field = 0; field < 2 && start > 0; ++field) {
    const size_t colon = name.find_last_not_of("0123456789", start - 1);
    if (colon == kNowhere || colon + 1 == start || name[colon] != ':') break;
    start = colon;
  }
  return name.substr(start);
}

std::string WithoutProgramData(std::string_view name) {
  // V8 has "RegExp:text" and "RegExp.> src: 'text'", and JavaScriptCore "YarrJIT: text".
  for (const std::string_view tag : {"RegExp:", "RegExp.", "RegExp ", "YarrJIT", "JSC-Yarr"}) {
    if (name.starts_with(tag)) return "RegExp";
  }
  const std::string_view place = LineAndColumnOf(name);
  name.remove_suffix(place.size());
  // A query may hold slashes and spaces, so all that follows it goes too.
  std::string result(name.substr(0, std::min(StartOfDataUrl(name), StartOfQuery(name))));
  for (size_t at = 0; (at = result.find("://", at)) != kNowhere;) {
    at += 3;
    const size_t user_end = result.substr(at, result.find('/', at) - at).rfind('@');
    if (user_end != kNowhere) result.erase(at, user_end + 1);
  }
  return result.append(result.ends_with(':') && !place.empty() ? place.substr(1) : place);
}

}  // namespace unwindfs::sanitize
