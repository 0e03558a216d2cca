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
// The source of JIT code may be a URL. It keeps no more than it would within a name.
std::string AnonymousJitFile(std::string_view file);

}  // namespace unwindfs::sanitize
