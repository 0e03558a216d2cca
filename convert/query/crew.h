// Shares a fixed number of threads among loops that may be nested. The outermost loop that has work
// gets them, so threads seldom meet, and inner loops get them as that runs out.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace unwindfs::query {

class Crew {
 public:
  explicit Crew(unsigned threads) : spare_(static_cast<int>(threads) - 1) {}

  // Calls `work` for each number below `count`, with at most `width` calls at once.
  void ForEach(size_t count, const std::function<void(size_t)>& work, size_t width = SIZE_MAX);

 private:
  bool TakeSpare();

  std::atomic<int> spare_;
};

}  // namespace unwindfs::query
