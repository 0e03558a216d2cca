// Reads back the files that a bundle has for perf. In a bundle of version 1 they are all there is.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/locations.h"
#include "convert/profile/module_names.h"
#include "convert/profile/names.h"

namespace unwindfs::profile {

struct SymbolFile {
  enum class Kind {
    kStandIn,   // A symbol's start is an offset in the binary.
    kKallsyms,  // In these two it is an address in the view.
    kJitMap,
  };
  Kind kind = Kind::kStandIn;
  uint32_t pid = 0;             // Of a JIT map.
  std::vector<Symbol> symbols;  // By start. The names point into the file's contents.
};

// Nothing if it is no such file, or holds more than symbols.
std::optional<SymbolFile> ParseSymbolFile(std::string_view path, std::string_view contents);

// The names of a view's locations. Nothing if the files have a symbol that the view does not hit,
// which shows that they are another view's.
Result<std::optional<Names>> NamesOfSymbolFiles(const BundleFiles& files,
                                                const LocationTable& table);

}  // namespace unwindfs::profile
