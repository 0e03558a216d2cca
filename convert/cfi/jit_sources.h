// What says how to unwind one process's JIT code: its jitdumps, and from its map Python's
// trampolines and, on a machine with a link register, the bounds of functions. Any thread may call
// it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "convert/binary/jit_history.h"
#include "convert/binary/search.h"
#include "convert/process/jit_process.h"

namespace unwindfs::cfi {

class JitSources {
 public:
  struct Trampoline {
    uint64_t start = 0;
    uint64_t size = 0;
  };

  JitSources(const process::JitProcess& process, const binary::BinarySearch& search,
             binary::RecordingFacts facts, uint64_t sample_time_ns, const JitSources* earlier);

  // False if the process still ran as these were read, and may have added to them by that time.
  bool Covers(uint64_t time_ns) const { return time_ns <= covered_ns_; }
  bool empty() const { return history_.empty() && listed_.empty(); }
  const binary::JitHistory& history() const { return history_; }
  std::optional<Trampoline> TrampolineAt(uint64_t address) const;
  // The start of the function that holds the address.
  std::optional<uint64_t> FunctionAt(uint64_t address, uint64_t time_ns) const;

 private:
  struct Listed : Trampoline {
    bool is_trampoline = false;
  };

  void AddLines(std::string_view map, bool needs_bounds);
  const Listed* ListedAt(uint64_t address) const;
  void ReadMaps(uint32_t pid, const binary::BinarySearch& search,
                const binary::RecordingFacts& facts);

  uint64_t covered_ns_ = UINT64_MAX;
  binary::JitHistory history_;
  std::map<uint64_t, Listed> listed_;  // By start.
};

}  // namespace unwindfs::cfi
