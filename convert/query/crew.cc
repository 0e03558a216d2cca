#include "convert/query/crew.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace unwindfs::query {

void Crew::ForEach(size_t count, const std::function<void(size_t)>& work, size_t width) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> others;
  for (size_t own = next++; own < count; own = next++) {
    while (others.size() + 1 < std::min(width, count - own) && TakeSpare()) {
      others.emplace_back([&] {
        for (size_t taken = next++; taken < count; taken = next++) work(taken);
        ++spare_;
      });
    }
    work(own);
  }
  if (others.empty()) return;
  ++spare_;  // While this thread only waits.
  others.clear();
  --spare_;
}

bool Crew::TakeSpare() {
  for (int spare = spare_; spare > 0;) {
    if (spare_.compare_exchange_weak(spare, spare - 1)) return true;
  }
  return false;
}

}  // namespace unwindfs::query
