#include "convert/symbols/source_lookup.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convert/binary/regular_file.h"
#include "convert/symbols/function_names.h"
#include "convert/symbols/line_table.h"
#include "convert/symbols/split_dwarf.h"
#include "convert/symbols/unpacked_dwarf.h"

namespace unwindfs::symbols {
namespace {

constexpr int kMaxScopeDepth = 512;

using DwarfHandle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;

DwarfHandle OpenDwarf(const binary::ElfFile& file, const binary::ElfFile* unpacked) {
  return {dwarf_begin_elf((unpacked != nullptr ? *unpacked : file).elf(), DWARF_C_READ, nullptr),
          &dwarf_end};
}

std::optional<uint64_t> NumberAttribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

uint32_t StartLine(Dwarf_Die* function) {
  int line = 0;
  return dwarf_decl_line(function, &line) == 0 ? line : 0;
}

// Calls visit(index, start, end) for each address that is in one of the entry's ranges.
template <typename Visit>
void ForEachCovered(Dwarf_Die* die, const LineTables& tables, std::span<const ElfAddr> addresses,
                    Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
    if (tables.IsDiscarded(start)) continue;
    auto at = std::lower_bound(addresses.begin(), addresses.end(), ElfAddr{start});
    for (; at != addresses.end() && Raw(*at) < end; ++at) visit(at - addresses.begin(), start, end);
  }
}

// Looks up the addresses of one compilation unit.
class UnitLookup {
 public:
  // With split DWARF, `unit` is the skeleton that has the line table, and `scopes` is in the .dwo.
  UnitLookup(Dwarf_Die unit, Dwarf_Die scopes, const LineTables& tables,
             std::vector<ElfAddr> addresses)
      : unit_(unit), tables_(tables), addresses_(std::move(addresses)), found_(addresses_.size()) {
    const uint64_t table = NumberAttribute(&unit_, DW_AT_stmt_list).value_or(UINT64_MAX);
    rows_ = tables.Find(table, addresses_);
    Dwarf_Attribute attribute;
    const char* directory = dwarf_formstring(dwarf_attr(&unit_, DW_AT_comp_dir, &attribute));
    if (directory != nullptr) directory_ = directory;
    files_ = tables.Files(table, directory_);
    paths_.resize(files_.size());
    WalkChildren(&scopes, nullptr, 0);
    looks_everywhere_ = true;
    WalkChildren(&scopes, nullptr, 0);
  }

  profile::AddressNames Names(size_t index) {
    const Found& found = found_[index];
    profile::AddressNames names{.symbol = found.function};
    if (const std::optional<LineRow>& row = rows_[index]) {
      names.source = {Path(row->file), row->line};
    }
    // The line table places the innermost function. Each call places the function around it.
    for (auto call = found.calls.rbegin(); call != found.calls.rend(); ++call) {
      names.source.start_line = call->source.start_line;
      if (!call->function.empty()) names.inlined.push_back({call->function, names.source});
      names.source = call->source;
    }
    names.source.start_line = found.start_line;
    return names;
  }

 private:
  struct Found {
    profile::Symbol function;
    const void* entry = nullptr;  // The function's Dwarf_Die::addr.
    uint32_t start_line = 0;
    // Outermost first, each with the place of its call and its own start line.
    std::vector<profile::InlinedFrame> calls;
  };

  std::string_view Path(uint64_t file) {
    if (file >= files_.size() || files_[file].name.empty()) return {};
    std::string& path = paths_[file];
    if (!path.empty()) return path;
    const auto& [directory, name] = files_[file];
    path = directory.empty() ? std::string(name) : fmt::format("{}/{}", directory, name);
    // A relative directory, as reproducible builds have, is already part of the name.
    if (!path.starts_with('/') && directory_.starts_with('/')) path.insert(0, directory_ + "/");
    return path;
  }

  profile::InlinedFrame Call(Dwarf_Die* die) {
    return {
        functions_.Of(die),
        {Path(NumberAttribute(die, DW_AT_call_file).value_or(UINT64_MAX)),
         static_cast<uint32_t>(NumberAttribute(die, DW_AT_call_line).value_or(0)), StartLine(die)}};
  }

  // Whether the entry's children are worth a look. `function` is the one that it is part of.
  bool Note(Dwarf_Die* die, const void* function) {
    switch (dwarf_tag(die)) {
      case DW_TAG_subprogram: {
        std::optional<Found> own;
        ForEachCovered(die, tables_, addresses_, [&](size_t index, uint64_t start, uint64_t end) {
          // Of functions that a linker folded into one the first counts, however far the walk goes.
          const void* earlier = found_[index].entry;
          if (earlier != nullptr && earlier != die->addr && earlier != function) return;
          if (!own) own = {{.name = functions_.Of(die)}, die->addr, StartLine(die)};
          own->function.start = start;
          own->function.size = end - start;
          if (earlier == nullptr) ++placed_;
          found_[index] = *own;
        });
        return own || looks_everywhere_;
      }
      case DW_TAG_inlined_subroutine: {
        std::optional<profile::InlinedFrame> call;
        ForEachCovered(die, tables_, addresses_,
                       [&](size_t index, uint64_t /*start*/, uint64_t /*end*/) {
                         // What was inlined into a discarded function can lie anywhere after 0.
                         if (found_[index].entry != function) return;
                         if (!call) call = Call(die);
                         found_[index].calls.push_back(*call);
                       });
        return call.has_value();
      }
      case DW_TAG_lexical_block:
      case DW_TAG_try_block:
      case DW_TAG_catch_block:
      case DW_TAG_namespace:
      case DW_TAG_module:
        return true;
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
      case DW_TAG_enumeration_type:
        return looks_everywhere_;
      default:
        return false;
    }
  }

  void WalkChildren(Dwarf_Die* parent, const void* function, int depth) {
    Dwarf_Die die;
    if (depth > kMaxScopeDepth || dwarf_child(parent, &die) != 0) return;
    do {
      if (function == nullptr && placed_ == addresses_.size()) return;
      if (!Note(&die, function)) continue;
      WalkChildren(&die, dwarf_tag(&die) == DW_TAG_subprogram ? die.addr : function, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
  }

  Dwarf_Die unit_;
  const LineTables& tables_;
  FunctionNames functions_;
  std::vector<ElfAddr> addresses_;
  std::vector<Found> found_;
  std::vector<std::optional<LineRow>> rows_;
  std::string directory_;
  std::vector<LineFile> files_;
  std::vector<std::string> paths_;  // Of the files, once they are needed.
  size_t placed_ = 0;               // How many addresses have their function.
  // Most functions are at the top of a unit or a namespace. But GCC puts a lambda's code inside the
  // function that defines it, and others put a method's inside its type.
  bool looks_everywhere_ = false;
};

// False if the split part of some unit could not be read.
bool LookUpInUnits(Dwarf* dwarf, const LineTables& tables, const std::string& packaged_path,
                   std::span<const ElfAddr> addresses, const SourceVisitor& visit) {
  bool is_whole = true;
  std::vector<bool> done(addresses.size());
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  uint8_t type = 0;
  // Not .debug_aranges, which clang does not write.
  for (size_t left = addresses.size();
       left > 0 && dwarf_get_units(dwarf, unit, &unit, nullptr, &type, &die, nullptr) == 0;) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    std::vector<size_t> indexes;
    ForEachCovered(&die, tables, addresses,
                   [&](size_t index, uint64_t /*start*/, uint64_t /*end*/) {
                     if (!done[index]) indexes.push_back(index);
                     done[index] = true;
                   });
    if (indexes.empty()) continue;
    left -= indexes.size();
    std::sort(indexes.begin(), indexes.end());
    std::vector<ElfAddr> in_unit;
    in_unit.reserve(indexes.size());
    for (const size_t index : indexes) in_unit.push_back(addresses[index]);

    const std::optional<Dwarf_Die> scopes =
        type == DW_UT_skeleton ? FindSplitUnit(&die, packaged_path) : die;
    is_whole &= scopes.has_value();
    UnitLookup lookup(die, scopes.value_or(die), tables, std::move(in_unit));
    for (size_t at = 0; at < indexes.size(); ++at) visit(indexes[at], lookup.Names(at));
  }
  return is_whole;
}

}  // namespace

std::string LookUpSources(const binary::ElfFile& file, const binary::ElfFile* unpacked,
                          std::span<const ElfAddr> addresses, const DwarfCompanions& companions,
                          const SourceVisitor& visit) {
  std::unique_ptr<binary::ElfFile> shared_file;
  std::unique_ptr<binary::ElfFile> shared_unpacked;
  DwarfHandle shared(nullptr, &dwarf_end);
  UniqueFd packaged;
  DwarfHandle dwarf = OpenDwarf(file, unpacked);
  if (!dwarf) return "";

  const std::string packaged_path = HasSkeletonUnits(dwarf.get()) ? companions.packaged() : "";
  packaged = binary::OpenRegularFile(packaged_path);
  if (packaged) dwarf.reset(dwarf_begin(packaged.get(), DWARF_C_READ));
  if (!dwarf) return "";

  const char* shared_path = nullptr;
  const void* shared_id = nullptr;
  const ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf.get(), &shared_path, &shared_id);
  if (id_size > 0) {
    // Left to itself, libdw would open whatever is at that path, and not check its build id.
    const BuildId id(Bytes(static_cast<const uint8_t*>(shared_id), id_size));
    shared_file = companions.shared(id, shared_path);
    if (shared_file) {
      shared_unpacked = UnpackDwarf(*shared_file);
      shared = OpenDwarf(*shared_file, shared_unpacked.get());
    }
    if (!shared) return "no lines or inlined frames: the file in which dwz shares them is missing";
    dwarf_setalt(dwarf.get(), shared.get());
  }
  const LineTables tables(file, unpacked != nullptr ? *unpacked : file);
  if (LookUpInUnits(dwarf.get(), tables, packaged_path, addresses, visit)) return "";
  if (!packaged)
    return "no inlined frames: its .dwo files are missing, and it has no .dwp beside it";
  if (strverscmp(dwfl_version(nullptr), "0.191") >= 0) {
    return "no inlined frames: its .dwp file is damaged, or is of another build";
  }
  return fmt::format(
      "no inlined frames: they are in a .dwp file, which libdw {} cannot read (that takes 0.191 or "
      "later, as Debian 13 has); keep its .dwo files",
      dwfl_version(nullptr));
}

}  // namespace unwindfs::symbols
