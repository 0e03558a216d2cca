// Unwinding waits mostly for memory: each word read from a stack copy says where the next one is.
// But the outer frames of a thread change slowly, so the words that one sample needed are a good
// guess at those that the next will, and they can all be fetched at once.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "convert/perfdata/sample.h"
#include "convert/unwind/register_layout.h"

namespace unwindfs::pipeline {

class StackPrefetcher {
 public:
  explicit StackPrefetcher(std::string_view arch) : arch_(arch) {}

  void Learn(const perf::Sample& sample, std::span<const uint16_t> reads) {
    Thread& thread = threads_[sample.tid % threads_.size()];
    thread.stack_pointer = StackPointer(sample.user_regs);
    thread.reads.assign(reads.begin(), reads.end());
  }

  void Prefetch(const perf::Sample& sample) {
    // The innermost frames are new every time.
    constexpr size_t kInnerBytes = 512;
    const Bytes stack = sample.stack;
    for (size_t offset = 0; offset < std::min(stack.size(), kInnerBytes); offset += 64) {
      __builtin_prefetch(&stack[offset]);
    }
    const Thread& thread = threads_[sample.tid % threads_.size()];
    const uint64_t shift = thread.stack_pointer - StackPointer(sample.user_regs);
    for (const uint16_t read : thread.reads) {
      if (read + shift < stack.size()) __builtin_prefetch(&stack[read + shift]);
    }
  }

 private:
  struct Thread {
    uint64_t stack_pointer = 0;
    std::vector<uint16_t> reads;
  };

  uint64_t StackPointer(const perf::Registers& registers) {
    if (registers.mask != mask_ && registers.abi != perf::kAbiNone) {
      mask_ = registers.mask;
      const unwind::RegisterLayout layout =
          unwind::RegisterLayout::For(arch_, registers.abi, mask_);
      index_ = layout.machine != nullptr ? layout.registers[layout.machine->sp] : SIZE_MAX;
    }
    return index_ < registers.values.size() ? registers.values[index_] : 0;
  }

  std::string_view arch_;
  uint64_t mask_ = 0;
  size_t index_ = SIZE_MAX;
  std::array<Thread, 64> threads_;  // By tid, modulo their number.
};

}  // namespace unwindfs::pipeline
