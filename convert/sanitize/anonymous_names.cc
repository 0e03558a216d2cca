#include "convert/sanitize/anonymous_names.h"

#include <algorithm>
#include <cctype>

#include "convert/base/text.h"
#include "convert/sanitize/jit_names.h"

namespace unwindfs::sanitize {
namespace {

// Everything from `start` to the last slash goes, since a directory's name may hold spaces.
std::string WithoutDirectories(std::string_view name, size_t start) {
  return std::string(name.substr(0, start)).append(BaseName(name));
}

bool IsSchemeCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '-'; }

// "https://user@host:8080/dir/app.js?token=1#part:10:5" becomes "https:app.js:10:5". A query may
// hold slashes and spaces, so all that follows the URL goes too. A data: URL is the script itself.
std::string WithoutUrlParts(const std::string& name) {
  const size_t slashes = name.find("://");
  size_t data = name.find("data:");
  while (data != std::string::npos && data > 0 && name[data - 1] != ' ' && name[data - 1] != '(') {
    data = name.find("data:", data + 1);
  }
  std::string_view place = LineAndColumnOf(name);
  if (data < slashes && name.find(',', data) != std::string::npos) {
    return name.substr(0, data + 5).append(place.substr(std::min<size_t>(1, place.size())));
  }
  if (slashes == std::string::npos || slashes == 0 || !IsSchemeCharacter(name[slashes - 1])) {
    return name;
  }
  std::string_view rest = std::string_view{name}.substr(slashes + 3);
  // One number after a host is its port.
  if (rest.find_first_of("/?#") == std::string_view::npos && place.rfind(':') == 0) place = {};
  rest.remove_suffix(std::min(rest.size(), place.size()));
  rest = rest.substr(0, rest.find_first_of("?#;"));
  const std::string_view file = rest.find('/') == std::string_view::npos ? "" : BaseName(rest);
  return name.substr(0, slashes + (file.empty() && !place.empty() ? 0 : 1))
      .append(file)
      .append(place);
}

// Bundlers add a query or a fragment to plain paths too: "App.vue?type=script:1:2". Before the
// path, a '#' is part of a private method's name.
std::string WithoutQuery(const std::string& name) {
  // V8's names start with a tag such as "JS:" or "Script:", and their path follows a space.
  const bool is_v8 = name.find(':') < name.find(' ') || !LineAndColumnOf(name).empty();
  size_t query = name.find_first_of("?#", name.find_first_of(is_v8 ? " /" : "/"));
  // As in "get #size".
  while (query != std::string::npos && name[query] == '#' && name[query - 1] == ' ') {
    query = name.find_first_of("?#", query + 1);
  }
  if (query == std::string::npos) return name;
  return name.substr(0, query).append(LineAndColumnOf(name));
}

}  // namespace

std::string AnonymousFunctionName(std::string_view name) {
  // Go names a package that is outside any module "_/home/user/package".
  if (name.starts_with("_/") || name.starts_with('/')) return std::string(BaseName(name));
  const size_t at = name.find(" at ");
  if (at != std::string_view::npos && name.find('/', at) != std::string_view::npos) {
    return WithoutDirectories(name, at + 4);
  }
  // Such a package also stands within the names of a type's functions and of generic ones.
  for (size_t mark = 0; (mark = name.find("_/", mark + 1)) != std::string_view::npos;) {
    const bool starts_word =
        std::string_view(".*[](, ").find(name[mark - 1]) != std::string_view::npos;
    if (starts_word) return WithoutDirectories(name, mark);
  }
  // GCC names a file's static constructor after its path, with underscores for the slashes.
  for (const std::string_view prefix : {"_GLOBAL__sub_I_", "_GLOBAL__sub_D_"}) {
    if (name.starts_with(prefix) && name.substr(prefix.size()).starts_with('_') &&
        !name.substr(prefix.size()).starts_with("_Z")) {
      return std::string(prefix);
    }
  }
  return std::string(name);
}

std::string AnonymousJitName(std::string_view name) {
  if (name.starts_with("RegExp")) return "RegExp";
  // Java has "Main$$Lambda$1/0x00007f3c14001000.run".
  std::string result(name);
  for (size_t at = 0; (at = result.find("0x", at)) != std::string::npos;) {
    const size_t end =
        std::min(result.find_first_not_of("0123456789abcdefABCDEF", at + 2), result.size());
    if (end - at < 2 + 6) {
      at = end;
      continue;
    }
    if (at > 0 && result[at - 1] == '/') --at;
    result.erase(at, end - at);
  }
  // Code that was built on Windows has its paths. In PHP's names a backslash ends a namespace.
  const size_t windows = std::min(result.find(":\\"), result.find("\\\\"));
  const bool is_script =
      result.starts_with("JS:") || result.starts_with("py::") || !LineAndColumnOf(result).empty();
  if (is_script || windows != std::string::npos) std::ranges::replace(result, '\\', '/');
  result = WithoutQuery(WithoutUrlParts(result));
  size_t slash = result.find('/');
  if (slash != std::string::npos) {
    const bool has_drive = slash >= 2 && result[slash - 1] == ':' &&
                           (slash == 2 || !IsSchemeCharacter(result[slash - 3]));
    // In "py::f:/path" that letter is the function.
    if (has_drive && !(result.starts_with("py::") && slash == 6)) slash -= 2;
    // Python has "py::function:path", and V8 "JS:*function path:line:column".
    const char* separators = result.starts_with("py::") ? ":" : ": (<[";
    result = WithoutDirectories(result, result.find_last_of(separators, slash) + 1);
  }
  return result.empty() ? "[jit]" : result;
}

std::string AnonymousJitFile(std::string_view file) {
  constexpr std::string_view kFunction = "JS:f ";
  constexpr std::string_view kPlace = ":1:1";
  std::string name = AnonymousJitName(std::string(kFunction).append(file).append(kPlace));
  if (!name.starts_with(kFunction) || !name.ends_with(kPlace)) return "";
  return name.substr(kFunction.size(), name.size() - kFunction.size() - kPlace.size());
}

}  // namespace unwindfs::sanitize
