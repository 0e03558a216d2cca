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

inline std::string_view LastName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Removes the first name from `path`, and the slash after it.
inline std::string_view TakeFirstName(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size() + (name.size() < path.size() ? 1 : 0));
  return name;
}

// Whether `path` is `directory` or lies under it.
inline bool IsWithin(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return directory.empty() || directory.ends_with('/') || path.size() == directory.size() ||
         path[directory.size()] == '/';
}

}  // namespace unwindfs::tree
