// Shortens a function's name for a label, so that what tells it from other functions is kept.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace unwindfs::profile {

// Long lists of arguments become an ellipsis. The result is split after each scope, so that a
// narrow label can drop the outer ones: {"std::", "_Rb_tree<…>::", "find"}. It is never empty.
std::vector<std::string> ShortNameParts(std::string_view name);

}  // namespace unwindfs::profile
