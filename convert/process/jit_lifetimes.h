// Follows when the processes that have JIT code started and exited, and which jitdumps they mapped,
// as records are applied in time order. Other processes are remembered only while they live.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "convert/perfdata/sideband.h"
#include "convert/process/jit_process.h"
#include "convert/process/lifetime.h"

namespace unwindfs::process {

class JitLifetimes {
 public:
  // `attr` is that of the record's event.
  void Apply(const perf::Sideband& record, const perf::Attr& attr);

  // As it is now, or null if it has no JIT code. The result lasts as long as this object.
  const JitProcess* Find(uint32_t pid) const;
  // Of every process that had each pid.
  const std::map<uint32_t, std::vector<JitDumpMapping>>& dumps() const { return dumps_; }

  // Of the last process that had each pid.
  const std::map<uint32_t, Lifetime>& by_pid() const { return with_jit_; }

 private:
  uint64_t StartOf(uint32_t pid) const;
  void AddCode(const perf::Mmap& mmap, const perf::Attr& attr);

  absl::flat_hash_map<uint32_t, uint64_t> started_ns_;  // Of those that live.
  std::map<uint32_t, Lifetime> with_jit_;
  std::map<uint32_t, std::vector<JitDumpMapping>> dumps_;
  std::deque<JitProcess> states_;
  absl::flat_hash_map<uint32_t, const JitProcess*> current_;
};

}  // namespace unwindfs::process
