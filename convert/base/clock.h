#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace unwindfs {

// The time of day, since the epoch.
inline int64_t WallClockNs() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// CLOCK_MONOTONIC, which is the clock of `perf record -k mono`.
inline uint64_t MonotonicClockNs() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

inline uint64_t ReadClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

}  // namespace unwindfs
