#include "convert/base/text.h"

#include <absl/strings/str_replace.h>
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

std::string PrintableLine(std::string_view text) {
  std::string line;
  for (text = text.substr(0, 2000); !text.empty();) {
    const size_t length = PrintableLength(text);
    line += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return line;
}

std::string XmlEscaped(std::string_view text) {
  return absl::StrReplaceAll({text.data(), text.size()},
                             {{"<", "&lt;"}, {">", "&gt;"}, {"&", "&amp;"}, {"\"", "&quot;"}});
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace unwindfs
