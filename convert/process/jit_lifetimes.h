// Follows when the processes that have JIT code started and exited, as records are applied in time
// order. Other processes are remembered only while they live.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>

#include "convert/perfdata/sideband.h"
#include "convert/process/lifetime.h"

namespace unwindfs::process {

class JitLifetimes {
 public:
  void Apply(const perf::Sideband& record);

  // Of the last process that had each pid.
  const std::map<uint32_t, Lifetime>& by_pid() const { return with_jit_; }

 private:
  absl::flat_hash_map<uint32_t, uint64_t> started_ns_;  // Of those that live.
  std::map<uint32_t, Lifetime> with_jit_;
};

}  // namespace unwindfs::process
