// What no policy leaves of a JIT name: the parts that can be a program's data.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs::sanitize {

// Without the text of a regular expression or of a data: URL, and without the user, query and
// fragment of a URL or a path.
std::string WithoutProgramData(std::string_view name);
std::string FileWithoutProgramData(std::string_view file);

// V8 ends a name with ":line:column", or with ":line".
std::string_view LineAndColumnOf(std::string_view name);

}  // namespace unwindfs::sanitize
