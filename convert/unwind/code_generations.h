// Tells whether two samples ran the same code. A process keeps its generation while code is only
// added, and gets another when any is replaced.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>

#include "convert/perfdata/sideband.h"
#include "convert/process/process_table.h"

namespace unwindfs::unwind {

class CodeGenerations {
 public:
  // For each sample, with what its process has mapped. No two processes get the same number.
  uint64_t Of(uint32_t pid, const process::Snapshot& code);
  void Apply(const perf::Mmap& mmap);
  void EndProcess(uint32_t pid) { processes_.erase(pid); }
  void EndAll() { processes_.clear(); }

 private:
  struct Process {
    uint64_t generation = 0;
    process::Snapshot code;                  // Of its latest sample.
    absl::flat_hash_set<std::string> paths;  // Of its code. Filled in when first needed.
  };

  static bool Replaces(const perf::Mmap& mmap, Process& mapper);

  absl::flat_hash_map<uint32_t, Process> processes_;
  uint64_t generations_ = 0;
};

}  // namespace unwindfs::unwind
