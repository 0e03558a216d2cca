#include "convert/export/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace unwindfs {
namespace {

// The length of the character that starts the text, or 0 if it is not one that may be printed.
size_t PrintableLength(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return first >= 0x20 && first != 0x7f ? 1 : 0;
  const size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc2 || first > 0xf4 || text.size() < length) return 0;
  uint32_t code = first & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool ends_line = code == 0x2028 || code == 0x2029;
  const bool is_barred_from_xml = code == 0xfffe || code == 0xffff;
  return code < least || code > 0x10ffff || is_surrogate || ends_line || is_barred_from_xml
             ? 0
             : length;
}

// Everything from `start` to the last slash goes, since a directory's name may hold spaces.
std::string WithoutDirectories(std::string_view name, size_t start) {
  return std::string(name.substr(0, start)).append(BaseName(name));
}

}  // namespace

std::string EscapedText(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return c >= 0x20 && c < 0x7f; })) {
    return std::string(text);
  }
  std::string result;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string XmlEscaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '<') {
      result += "&lt;";
    } else if (c == '>') {
      result += "&gt;";
    } else if (c == '&') {
      result += "&amp;";
    } else if (c == '"') {
      result += "&quot;";
    } else {
      result += c;
    }
  }
  return result;
}

std::string JavaScriptString(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '<' || c == '>') {
      result += c == '<' ? "\\x3c" : "\\x3e";
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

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

}  // namespace unwindfs
