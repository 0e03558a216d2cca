// What a recording says, up to some moment, of a process that has JIT code: enough to find the
// files in which its runtime describes that code.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/process/mapped_file.h"

namespace unwindfs::process {

// A runtime maps its jit-PID.dump as code, only so that the recording has the path.
struct JitDumpMapping {
  FileIdentity identity;
  uint64_t time_ns = 0;       // 0 if perf found the mapping in /proc.
  bool is_monotonic = false;  // Samples are timed by CLOCK_MONOTONIC, as a dump's records are.
};

// Immutable.
struct JitProcess {
  uint32_t pid = 0;
  uint64_t started_ns = 0;  // As in Lifetime.
  std::vector<JitDumpMapping> dumps;
  const JitProcess* parent = nullptr;  // Whose code it inherited when it started.
};

}  // namespace unwindfs::process
