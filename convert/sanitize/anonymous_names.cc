#include "convert/sanitize/anonymous_names.h"

#include <algorithm>

#include "convert/base/text.h"

namespace unwindfs::sanitize {
namespace {

// Everything from `start` to the last slash goes, since a directory's name may hold spaces.
std::string WithoutDirectories(std::string_view name, size_t start) {
  return std::string(name.substr(0, start)).append(BaseName(name));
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
  const size_t slash = result.find('/');
  if (slash != std::string::npos) {
    // Python has "py::function:path", and V8 "JS:*function path:line:column".
    const char* separators = result.starts_with("py::") ? ":" : ": (<[";
    result = WithoutDirectories(result, result.find_last_of(separators, slash) + 1);
  }
  return result.empty() ? "[jit]" : result;
}

}  // namespace unwindfs::sanitize
