// Bounds on what a recording may ask of the converter. Each is far above real use.
#pragma once

#include <cstdint>
#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::perf {

struct Limit {
  uint64_t most;
  std::string_view what;

  // Past the limit, a refusal that names it.
  Result<> Check(uint64_t count) const {
    if (count > most) return Fail("over the limit of {} {}", most, what);
    return {};
  }
};

inline constexpr Limit kEventLimit{16384, "events"};
inline constexpr Limit kIdLimit{4 << 20, "event ids"};
inline constexpr Limit kAttrSizeLimit{4096, "bytes in an attr"};
inline constexpr Limit kFeatureLimit{1024, "header features"};
inline constexpr Limit kFeatureSizeLimit{256 << 20, "bytes of header features"};
inline constexpr Limit kBuildIdLimit{1 << 20, "build ids"};
inline constexpr Limit kPartLimit{4096, "files in a recording's directory"};
inline constexpr Limit kMappingLimit{1 << 18, "mappings in one process"};
inline constexpr Limit kMappedFileLimit{4 << 20, "mapped files"};
inline constexpr Limit kStackSampleLimit{UINT32_MAX - 1, "samples with stacks in one file"};
// It applies once kFreeExpansionBytes have been decompressed. A zstd block holds at most 128 KiB,
// and takes under 8 bytes only if it repeats one byte, which no series of records does.
inline constexpr Limit kExpansionLimit{16384, "decompressed bytes for each compressed byte"};
inline constexpr uint64_t kFreeExpansionBytes = 64 << 20;

}  // namespace unwindfs::perf
