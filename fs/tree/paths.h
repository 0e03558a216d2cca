// Paths as text. A relative one has no "." or ".." in it, and "" names the top.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs::tree {

inline std::string ChildPath(std::string_view directory, std::string_view name) {
  std::string path(directory);
  if (!path.empty() && !name.empty() && !path.ends_with('/')) path += '/';
  return path += name;
}

inline std::string_view ParentPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

}  // namespace unwindfs::tree
