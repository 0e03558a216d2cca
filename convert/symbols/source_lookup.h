// Finds files, lines and inlined functions in DWARF. All the addresses are looked up together, so
// each compilation unit that holds one is walked once, and the others are not read at all.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "convert/base/address.h"
#include "convert/base/build_id.h"
#include "convert/binary/elf_file.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

// The other files that DWARF can be spread over. Each is asked for only if it is needed.
struct DwarfCompanions {
  // The file into which dwz moved what several debug files share, or null.
  std::function<std::unique_ptr<binary::ElfFile>(const BuildId& id, std::string_view path)> shared;
  // The path of a copy of the file that has a .dwp beside it, or "".
  std::function<std::string()> packaged;
};

// Receives an index into the addresses. The symbol is the enclosing function, if DWARF has one, at
// the address that the ELF file states. The strings last only for the call.
using SourceVisitor = std::function<void(size_t index, profile::AddressNames names)>;

// `addresses` ascend. Visits, once each, those that the file's DWARF covers. Says what could
// not be read and why, or gives "". `unpacked` is what UnpackDwarf gave for the file.
std::string LookUpSources(const binary::ElfFile& file, const binary::ElfFile* unpacked,
                          std::span<const ElfAddr> addresses, const DwarfCompanions& companions,
                          const SourceVisitor& visit);

}  // namespace unwindfs::symbols
