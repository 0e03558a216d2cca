#include "convert/sanitize/jit_names.h"

#include <algorithm>
#include <array>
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

// V8 writes "KIND:*function script:line:column". A function has no '?', and a '#' only where a
// private name starts, so any other is the script's, whatever that looks like.
size_t StartOfQueryInScript(std::string_view name) {
  constexpr std::array kKinds = {
      "JS:", "LazyCompile:", "Script:", "Eval:", "Function:", "InterpretedFunction:"};
  if (std::ranges::none_of(kKinds, [name](const char* kind) { return name.starts_with(kind); }))
    return kNowhere;
  for (size_t at = 0; (at = name.find_first_of("?#", at)) != kNowhere; ++at) {
    const bool starts_word = std::string_view(" :*~^+.").find(name[at - 1]) != kNowhere;
    const size_t end = name.find_first_of(" ?=", at);
    if (name[at] == '?' || !starts_word || end == kNowhere || name[end] != ' ') return at;
  }
  return kNowhere;
}

// Elsewhere these two characters are also parts of names, as in Ruby's "empty?" and "Array#each".
// So a query is what follows a slash or a file's extension, or has a key.
size_t StartOfQuery(std::string_view name) {
  bool is_in_path = false;
  bool is_in_url = false;
  bool is_in_extension = false;
  size_t first_in_word = kNowhere;
  for (size_t at = 0; at < name.size(); ++at) {
    const auto c = static_cast<unsigned char>(name[at]);
    const bool follows_extension = is_in_extension && name[at - 1] != '.';
    // "Set.empty?@file.rb" has no key after its question mark.
    const bool has_text = at + 1 < name.size() && name[at + 1] != '@' && name[at + 1] != ' ';
    if ((c == '?' || c == '#') && (is_in_path || (follows_extension && has_text))) return at;
    if (c == ';' && is_in_url) return at;
    if (c == '=' && first_in_word != kNowhere) return first_in_word;
    if (c == '?' && has_text) first_in_word = std::min(first_in_word, at);
    if (c == ' ') first_in_word = kNowhere;
    is_in_url = is_in_url || name.substr(at).starts_with("://");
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

std::string FileWithoutProgramData(std::string_view file) {
  return WithoutProgramData(file.substr(0, file.find_first_of("?#")));
}

std::string WithoutProgramData(std::string_view name) {
  // V8 has "RegExp:text" and "RegExp.> src: 'text'", and JavaScriptCore "YarrJIT: text".
  for (const std::string_view tag : {"RegExp:", "RegExp.", "RegExp ", "YarrJIT", "JSC-Yarr"}) {
    if (name.starts_with(tag)) return "RegExp";
  }
  const std::string_view place = LineAndColumnOf(name);
  name.remove_suffix(place.size());
  // A query may hold slashes and spaces, so all that follows it goes too.
  std::string result(name.substr(
      0, std::min({StartOfDataUrl(name), StartOfQuery(name), StartOfQueryInScript(name)})));
  for (size_t at = 0; (at = result.find("://", at)) != kNowhere;) {
    at += 3;
    const size_t user_end = result.substr(at, result.find('/', at) - at).rfind('@');
    if (user_end != kNowhere) result.erase(at, user_end + 1);
  }
  return result.append(result.ends_with(':') && !place.empty() ? place.substr(1) : place);
}

}  // namespace unwindfs::sanitize
