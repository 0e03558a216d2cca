// With -gsplit-dwarf a binary keeps only a skeleton of each unit, with its line table. The rest is
// in a .dwo file that the skeleton names, or in a package called BINARY.dwp. libdw opens both by
// itself, and finds a package only beside a file of which it has the descriptor.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <string>

namespace unwindfs::symbols {

bool HasSkeletonUnits(Dwarf* dwarf);

// Whether libdw would find a package for the binary at this path.
bool HasDwarfPackage(const std::string& binary_path);

// `packaged_path` is the binary that the unit was read from if that has a package, or else empty.
std::optional<Dwarf_Die> FindSplitUnit(Dwarf_Die* skeleton, const std::string& packaged_path);

}  // namespace unwindfs::symbols
