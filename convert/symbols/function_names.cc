#include "convert/symbols/function_names.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "convert/base/demangle.h"

namespace unwindfs::symbols {
namespace {

// References can form a cycle in a damaged file.
constexpr int kMaxNameDepth = 64;

std::string_view TextAttribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
  return text != nullptr ? text : "";
}

// An inlined or out-of-line instance points to its definition, and that to its declaration.
Dwarf_Die DeclarationOf(Dwarf_Die die) {
  for (int hop = 0; hop < kMaxNameDepth; ++hop) {
    Dwarf_Attribute attribute;
    Dwarf_Die next;
    if ((dwarf_attr(&die, DW_AT_abstract_origin, &attribute) == nullptr &&
         dwarf_attr(&die, DW_AT_specification, &attribute) == nullptr) ||
        dwarf_formref_die(&attribute, &next) == nullptr) {
      break;
    }
    die = next;
  }
  return die;
}

// A function nested in one of C's has a plain name. The units that dwz makes state no language.
bool HasScopes(Dwarf_Die* die) {
  Dwarf_Die unit;
  if (dwarf_diecu(die, &unit, nullptr, nullptr) == nullptr) return false;
  const int language = dwarf_srclang(&unit);
  return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
         language != DW_LANG_C11 && language != DW_LANG_Go;
}

}  // namespace

std::string_view FunctionNames::NameOf(Dwarf_Die* function, int depth) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const std::string_view linkage_name = TextAttribute(function, attribute);
    if (!linkage_name.empty()) return linkage_name;
  }
  const std::string_view name = TextAttribute(function, DW_AT_name);
  Dwarf_Die declaration = DeclarationOf(*function);
  if (name.empty() || !HasScopes(&declaration)) return name;
  if (const auto known = names_.find(declaration.addr); known != names_.end()) return known->second;

  // One that can be linked to by its plain name is extern "C", and its symbol has no scope either.
  std::optional<Dwarf_Die> parent = ParentOf(&declaration);
  const bool is_c = parent && dwarf_tag(&*parent) == DW_TAG_namespace &&
                    dwarf_hasattr(&declaration, DW_AT_external) != 0 &&
                    name.find('<') == std::string_view::npos;
  std::string whole = (is_c ? "" : ScopeOf(&declaration, depth)).append(name);
  return names_.try_emplace(declaration.addr, std::move(whole)).first->second;
}

// Ends with "::", unless it is empty.
std::string FunctionNames::ScopeOf(Dwarf_Die* die, int depth) {
  std::optional<Dwarf_Die> parent = depth < kMaxNameDepth ? ParentOf(die) : std::nullopt;
  if (!parent) return "";
  Dwarf_Die scope = DeclarationOf(*parent);
  std::string name(TextAttribute(&scope, DW_AT_name));
  switch (dwarf_tag(&*parent)) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
      return Demangle(NameOf(&*parent, depth + 1)) + "::";
    case DW_TAG_namespace:
      if (name.empty()) name = "(anonymous namespace)";
      break;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
      if (name.empty() || name.starts_with("<lambda")) name = UnnamedType(&*parent);
      break;
    default:
      return ScopeOf(&*parent, depth + 1);
  }
  return ScopeOf(&scope, depth + 1) + name + "::";
}

// DWARF does not keep the number that a mangled name has, so the type goes by its line and column.
std::string FunctionNames::UnnamedType(Dwarf_Die* type) {
  const bool is_lambda = std::ranges::any_of(ChildrenOf(type), [](Dwarf_Die member) {
    return TextAttribute(&member, DW_AT_name).starts_with("operator()");
  });
  const char* kind = is_lambda ? "lambda" : "unnamed type";
  int line = 0;
  int column = 0;
  if (dwarf_decl_line(type, &line) != 0) return fmt::format("{{{}}}", kind);
  dwarf_decl_column(type, &column);
  return fmt::format("{{{}@{}:{}}}", kind, line, column);
}

// Entries do not point to their parents, but each lies between its parent and that one's sibling.
// Nothing for one at the top of its unit.
std::optional<Dwarf_Die> FunctionNames::ParentOf(Dwarf_Die* die) {
  Dwarf_Die unit;
  if (dwarf_diecu(die, &unit, nullptr, nullptr) == nullptr) return std::nullopt;
  std::optional<Dwarf_Die> parent;
  for (int depth = 0; depth < kMaxNameDepth; ++depth) {
    const std::vector<Dwarf_Die>& children = ChildrenOf(parent ? &*parent : &unit);
    const auto past = std::ranges::upper_bound(children, die->addr, std::less(), &Dwarf_Die::addr);
    if (past == children.begin()) break;
    if (past[-1].addr == die->addr) return parent;
    parent = past[-1];
  }
  return std::nullopt;
}

std::vector<Dwarf_Die>& FunctionNames::ChildrenOf(Dwarf_Die* parent) {
  const auto [entry, is_new] = children_.try_emplace(parent->addr);
  Dwarf_Die child;
  if (is_new && dwarf_child(parent, &child) == 0) {
    do {
      entry->second.push_back(child);
    } while (dwarf_siblingof(&child, &child) == 0);
  }
  return entry->second;
}

}  // namespace unwindfs::symbols
