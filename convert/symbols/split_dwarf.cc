#include "convert/symbols/split_dwarf.h"

#include <dwarf.h>

#include <filesystem>

namespace unwindfs::symbols {
namespace {

std::string OwnTextAttribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* value = dwarf_formstring(dwarf_attr(die, name, &attribute));
  return value != nullptr ? value : "";
}

// libdw would wait for ever on a FIFO.
bool IsRegularOrAbsent(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  return !std::filesystem::exists(status) || std::filesystem::is_regular_file(status);
}

}  // namespace

bool HasSkeletonUnits(Dwarf* dwarf) {
  uint8_t type = 0;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf, unit, &unit, nullptr, &type, nullptr, nullptr) == 0;) {
    if (type == DW_UT_skeleton) return true;
  }
  return false;
}

bool HasDwarfPackage(const std::string& binary_path) {
  std::error_code error;
  const std::string real = std::filesystem::canonical(binary_path, error);
  return !error && std::filesystem::is_regular_file(real + ".dwp", error);
}

std::optional<Dwarf_Die> FindSplitUnit(Dwarf_Die* skeleton, const std::string& packaged_path) {
  const std::string name =
      OwnTextAttribute(skeleton, DW_AT_dwo_name) + OwnTextAttribute(skeleton, DW_AT_GNU_dwo_name);
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::canonical(packaged_path, error).parent_path();
  if (!IsRegularOrAbsent(beside / name) ||
      !IsRegularOrAbsent(beside / OwnTextAttribute(skeleton, DW_AT_comp_dir) / name)) {
    return std::nullopt;
  }
  Dwarf_Die split{};
  dwarf_cu_info(skeleton->cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr != nullptr ? std::optional(split) : std::nullopt;
}

}  // namespace unwindfs::symbols
