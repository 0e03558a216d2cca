#include "fs/upkeep/periodic.h"

#include <ctime>

namespace unwindfs::upkeep {

Duration ThreadCpuTime() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

Periodic::Periodic(std::function<Duration()> task)
    : thread_([this, task = std::move(task)] {
        while (true) {
          const Duration pause = task();
          std::unique_lock lock(mutex_);
          if (stopped_.wait_for(lock, pause, [&] { return stopping_; })) return;
        }
      }) {}

Periodic::~Periodic() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_one();
  thread_.join();
}

}  // namespace unwindfs::upkeep
