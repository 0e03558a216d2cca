// Makes recorded strings fit to print. Names come from binaries and from running programs, and may
// hold any byte.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace unwindfs {

// Valid UTF-8 on one line: each byte of anything else becomes \xNN.
std::string EscapedText(std::string_view text);

// Cut to a few lines' length, with control characters replaced, so that it is safe on a terminal.
std::string PrintableLine(std::string_view text);

// It takes printable text.
std::string XmlEscaped(std::string_view text);

std::string_view BaseName(std::string_view path);

// Removes the first word from `text`, and the separator after it.
inline std::string_view TakeUntil(char separator, std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

// Whether `path` is `directory` or lies under it, going by their text. All lies under "".
inline bool IsWithin(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return directory.empty() || directory.ends_with('/') || path.size() == directory.size() ||
         path[directory.size()] == '/';
}

}  // namespace unwindfs
