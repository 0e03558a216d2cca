#include "fs/tree/packed_directory.h"

#include <algorithm>

#include "convert/base/text.h"

namespace unwindfs::tree {

const exports::TreeEntry* FindTreeEntry(std::span<const exports::TreeEntry> entries,
                                        std::string_view path) {
  const auto found =
      std::partition_point(entries.begin(), entries.end(),
                           [&](const exports::TreeEntry& entry) { return entry.path < path; });
  return found != entries.end() && found->path == path ? &*found : nullptr;
}

std::map<std::string_view, Role> ListTreeDirectory(std::span<const exports::TreeEntry> entries,
                                                   std::string_view directory) {
  std::map<std::string_view, Role> children;
  for (const exports::TreeEntry& entry : entries) {
    if (entry.path == directory || !IsWithin(entry.path, directory)) continue;
    std::string_view rest = entry.path;
    rest.remove_prefix(directory.empty() ? 0 : directory.size() + 1);
    const std::string_view name = TakeUntil('/', rest);
    const Role leaf = entry.link_target.empty() ? Role::kFile : Role::kLink;
    children.emplace(name, rest.empty() ? leaf : Role::kTree);
  }
  return children;
}

}  // namespace unwindfs::tree
