// Each step of a chain waits for a word of the stack copy, which is seldom in any cache. A thread's
// next sample has mostly the same outer frames at the same addresses, so all of those words can be
// asked for at once. This affects only speed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "convert/base/bytes.h"

namespace unwindfs {

class StackPrefetcher {
 public:
  void Prefetch(uint64_t sp, Bytes stack) {
    const Walk& walk = WalkNear(sp);
    for (size_t index = 0; index < walk.count; ++index) {
      const uint64_t offset = walk.sp + walk.reads[index] - sp;
      if (offset < stack.size()) __builtin_prefetch(stack.data() + offset);
    }
  }

  void Remember(uint64_t sp, std::span<const uint16_t> reads) {
    Walk& walk = WalkNear(sp);
    walk.sp = sp;
    walk.count = std::min(reads.size(), walk.reads.size());
    std::copy_n(reads.begin(), walk.count, walk.reads.begin());
  }

 private:
  struct Walk {
    uint64_t sp = 0;
    size_t count = 0;
    std::array<uint16_t, 56> reads{};
  };

  // The stacks of threads are a megabyte or more apart.
  Walk& WalkNear(uint64_t sp) { return walks_[(sp >> 20) * 0x9e3779b97f4a7c15 >> 58]; }

  std::array<Walk, 64> walks_;
};

}  // namespace unwindfs
