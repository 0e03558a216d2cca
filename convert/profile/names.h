// What a view's frames are called. Keys and addresses are made only of what the view shows, and the
// texts obey its policy, so these reveal nothing but the names, files and lines themselves.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "convert/profile/locations.h"
#include "convert/profile/module_names.h"
#include "convert/profile/report.h"

namespace unwindfs::profile {

// By ModuleKey. An address in an entry is a Location::offset.
using Names = std::map<std::string, ModuleNames>;

// Under the anonymous policy this stands for every Symbol::elf_bias but 0, since a program that is
// not position-independent runs at the addresses that it was linked for.
inline constexpr uint64_t kHiddenElfBias = 1;

// Profiles store these keys, so they must not change.
std::string ModuleKey(const Module& module);
// Whether the key and its addresses are the same in every view of a recording.
bool HoldsInEveryView(std::string_view key);

// Whether the module's names come from a runtime. `perf inject --jit` makes an ELF file of each
// function that one compiled.
bool IsNamedByARuntime(process::FileKind kind, std::string_view path);

// Cleans the JIT code among the report's libraries, as names from elsewhere may not have been.
void RemoveProgramData(const Report& report, Names& names);

using EncodedNames = std::map<std::string, Blob>;

// Leaves out the names that the view itself has.
EncodedNames EncodeNames(const Names& names);
std::optional<Names> DecodeNames(const EncodedNames& encoded);  // Nothing if any is malformed.

// Points the table's locations into `names`, and adds the names that the view itself has.
void AttachNames(Names& names, LocationTable& table);

}  // namespace unwindfs::profile
