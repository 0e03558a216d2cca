// Finds names in a packed tree, whose directories are only implied by its paths.
#pragma once

#include <map>
#include <span>
#include <string_view>

#include "convert/export/packed_tree.h"
#include "fs/tree/layout.h"

namespace unwindfs::tree {

// The file or link at `path`, in entries that are sorted by path. Null if there is none.
const exports::TreeEntry* FindTreeEntry(std::span<const exports::TreeEntry> entries,
                                        std::string_view path);

// What a directory holds. Empty if there is no such directory. The names borrow from `entries`.
std::map<std::string_view, Role> ListTreeDirectory(std::span<const exports::TreeEntry> entries,
                                                   std::string_view directory);

}  // namespace unwindfs::tree
