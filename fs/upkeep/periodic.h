// Work on a timer.
#pragma once

#include <chrono>
#include <condition_variable>
#include <ctime>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "convert/base/clock.h"

namespace unwindfs::upkeep {

using Duration = std::chrono::steady_clock::duration;

// For spacing out work by what it costs.
inline Duration ThreadCpuTime() {
  return std::chrono::nanoseconds(ReadClockNs(CLOCK_THREAD_CPUTIME_ID));
}

// A thread that runs the task after `pause`, and again after each pause that the task returns,
// until the thread is destroyed.
inline std::jthread Repeat(std::function<Duration()> task, Duration pause = {}) {
  return std::jthread([task = std::move(task), pause](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any woken;
    while (!woken.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }))
      pause = task();
  });
}

}  // namespace unwindfs::upkeep
