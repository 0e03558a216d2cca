// Names JIT code from /tmp/perf-PID.map, whose lines are "START SIZE name", in hexadecimal.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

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

// Looks for the map in symfs, then inside the process's container, then in /tmp.
void NameJit(const JitToName& jit, std::span<const uint64_t> addresses,
             const binary::BinarySearch& search, profile::ModuleNames& names);

}  // namespace unwindfs::symbols
