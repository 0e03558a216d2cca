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

// These take printable text. The second gives a quoted literal that is also safe inside CDATA.
std::string XmlEscaped(std::string_view text);
std::string JavaScriptString(std::string_view text);

std::string_view BaseName(std::string_view path);

}  // namespace unwindfs
