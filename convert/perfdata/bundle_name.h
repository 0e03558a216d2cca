// The name of the bundle that lies beside a view.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs::perf {

inline constexpr std::string_view kBundleSuffix = ".symbols.tar.zst";

// `name` and then `suffix`. If that is too long for a file's name, the end of `name` gives way to
// a hash of all of it. Archives hold such names, so the rule must not change.
std::string NameWithSuffix(std::string_view name, std::string_view suffix);

// `view_name` has no directory in it.
inline std::string BundleName(std::string_view view_name) {
  return NameWithSuffix(view_name, kBundleSuffix);
}

}  // namespace unwindfs::perf
