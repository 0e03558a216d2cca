#pragma once

#include <chrono>
#include <cstdint>

namespace unwindfs {

// The time of day, since the epoch.
inline int64_t WallClockNs() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// CLOCK_MONOTONIC, which is the clock of `perf record -k mono`.
inline uint64_t MonotonicClockNs() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace unwindfs
