// Names JIT code from the maps that runtimes write for perf.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convert/binary/jit_map.h"
#include "convert/binary/search.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

struct JitToName {
  uint32_t pid = 0;
  uint32_t mapper_pid = 0;  // Differs for a child that runs code which it inherited.
};

// `addresses` ascend. Of lines that overlap the last wins: a runtime appends as it reuses memory.
void NameFromJitMap(std::string_view map, std::span<const uint64_t> addresses,
                    profile::ModuleNames& names);

// Any thread may call it.
class JitNamer {
 public:
  // Borrows its arguments.
  JitNamer(const binary::BinarySearch& search, const binary::RecordingFacts& facts)
      : search_(search), facts_(facts) {}

  void Name(const JitToName& jit, std::span<const uint64_t> addresses, profile::ModuleNames& names);

 private:
  struct UnclaimedMap {
    std::string text;
    uint64_t lowest = UINT64_MAX;  // All of its code lies between these two.
    uint64_t highest = 0;
  };

  void NameFromUnclaimedMaps(std::span<const uint64_t> addresses, profile::ModuleNames& names);

  const binary::BinarySearch& search_;
  const binary::RecordingFacts& facts_;
  std::once_flag has_read_unclaimed_;
  std::vector<UnclaimedMap> unclaimed_;
};

}  // namespace unwindfs::symbols
