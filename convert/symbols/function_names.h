// The names of functions in DWARF. GCC gives no linkage name to one that cannot be linked to, as in
// an anonymous namespace or a lambda, so its scope has to be read from where it is declared.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace unwindfs::symbols {

// For the entries of one Dwarf handle, which must outlive it.
class FunctionNames {
 public:
  // The linkage name, or else the name with its scope: "app::(anonymous namespace)::Ring::step",
  // "main::{lambda@12:5}::operator()". Empty if it has neither. It lasts as long as this object.
  std::string_view Of(Dwarf_Die* function) { return NameOf(function, 0); }

 private:
  std::string_view NameOf(Dwarf_Die* function, int depth);
  std::string ScopeOf(Dwarf_Die* die, int depth);
  std::string UnnamedType(Dwarf_Die* type);
  std::optional<Dwarf_Die> ParentOf(Dwarf_Die* die);
  std::vector<Dwarf_Die>& ChildrenOf(Dwarf_Die* parent);

  // By Dwarf_Die::addr.
  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace unwindfs::symbols
