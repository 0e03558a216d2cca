// Finds the jitdumps that a process mapped, and tells what code they put at an address over time.
// Any thread may call it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "convert/binary/jit_dump.h"
#include "convert/binary/search.h"
#include "convert/process/jit_process.h"

namespace unwindfs::binary {

struct LoadedJitCode {
  uint64_t since_ns = 0;  // By the samples' clock.
  const JitDump* dump = nullptr;
  const JitDump::Code* code = nullptr;
};

class JitHistory {
 public:
  JitHistory() = default;
  JitHistory(std::span<const process::JitDumpMapping> mappings, uint32_t pid,
             const BinarySearch& search, const RecordingFacts& facts);

  bool empty() const { return dumps_.empty(); }

  // Oldest first. If the samples have another clock than the dumps, nothing says when the code
  // changed: then this gives the one function that the address ever held, since 0, or nothing.
  std::vector<LoadedJitCode> At(uint64_t address) const;

 private:
  struct OpenDump {
    std::shared_ptr<const void> memory;
    JitDump dump;
  };

  void Open(const process::JitDumpMapping& mapping, uint32_t pid, const BinarySearch& search,
            const RecordingFacts& facts);
  bool Add(int fd, const process::JitDumpMapping& mapping);

  std::vector<OpenDump> dumps_;
  bool has_samples_clock_ = true;
};

}  // namespace unwindfs::binary
