// What the anonymous policy leaves of a function's name.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs::sanitize {

// A compiled function's name loses the directories of an absolute path,
// as in clang's "(lambda at /src/a.cc:1:2)".
std::string AnonymousFunctionName(std::string_view name);
// A runtime may put anything in a name: it loses any directory, address and regular expression.
std::string AnonymousJitName(std::string_view name);

}  // namespace unwindfs::sanitize
