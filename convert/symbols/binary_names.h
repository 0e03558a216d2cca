// Names addresses in an executable or library, from all that it and its debug files have to offer.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "convert/binary/locator.h"
#include "convert/profile/module_names.h"
#include "convert/symbols/name_files.h"

namespace unwindfs::symbols {

struct NameHelpers {
  const binary::BinaryLocator& locator;
  const binary::BinarySearch& search;  // The one that the locator was made with.
  std::function<void()> on_address;    // Called about once for each.
};

// `offsets` are file offsets.
void NameBinary(const BinaryToName& binary, const NameFiles& files,
                std::span<const uint64_t> offsets, const NameHelpers& helpers,
                profile::ModuleNames& names);

}  // namespace unwindfs::symbols
