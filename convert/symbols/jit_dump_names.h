// Names JIT code from jitdumps, as of each time that the code at an address changed.
#pragma once

#include <cstdint>
#include <span>

#include "convert/binary/search.h"
#include "convert/profile/module_names.h"
#include "convert/symbols/jit_names.h"

namespace unwindfs::symbols {

void NameFromJitDumps(const JitToName& jit, std::span<const uint64_t> addresses,
                      const binary::BinarySearch& search, const binary::RecordingFacts& facts,
                      profile::ModuleNames& names);

}  // namespace unwindfs::symbols
