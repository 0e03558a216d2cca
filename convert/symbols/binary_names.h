// Names addresses in an executable or library, from all that it and its debug files have to offer.
#pragma once

#include <cstdint>
#include <span>

#include "convert/binary/locator.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

struct BinaryToName {
  process::FileIdentity identity;  // As recorded, whatever the view calls it.
  binary::BinaryVerdict verdict;
  uint32_t pid = 0;                       // A process that mapped it.
  const binary::ElfFile* held = nullptr;  // What it was unwound with, if that is still mapped.
};

// `offsets` are file offsets. `search` is the one that the locator was made with.
void NameBinary(const BinaryToName& binary, std::span<const uint64_t> offsets,
                const binary::BinaryLocator& locator, const binary::BinarySearch& search,
                profile::ModuleNames& names);

}  // namespace unwindfs::symbols
