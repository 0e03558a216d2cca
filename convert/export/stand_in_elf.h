// Makes an ELF file that stands in for a binary: it has the binary's build id and some of its
// symbols, and not a byte of its code or data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/build_id.h"
#include "convert/base/bytes.h"

namespace unwindfs::exports {

struct StandInSymbol {
  uint64_t offset = 0;   // In the real file.
  uint64_t address = 0;  // As the real file states it.
  uint64_t size = 0;
  std::string name;
};

enum class StandInKind {
  kUser,
  // States offsets in place of addresses: a binary that is not position-independent runs at the
  // addresses that it was linked for.
  kUserWithoutAddresses,
  kKernel,
  kKernelModule,
};

// `symbols` ascend by offset. `arch` is as uname gives it.
Blob MakeStandInElf(StandInKind kind, std::string_view arch, const BuildId& build_id,
                    std::vector<StandInSymbol> symbols);

}  // namespace unwindfs::exports
