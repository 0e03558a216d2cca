// Makes recorded strings fit to print. Names come from binaries and from running programs, and may
// hold any byte.
#pragma once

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

}  // namespace unwindfs
