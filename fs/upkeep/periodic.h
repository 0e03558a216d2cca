// A thread that runs a task at once and then again and again, until it is destroyed.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace unwindfs::upkeep {

using Duration = std::chrono::steady_clock::duration;

// For spacing out work by what it costs.
Duration ThreadCpuTime();

class Periodic {
 public:
  // The task returns how long to wait before its next run.
  explicit Periodic(std::function<Duration()> task);
  ~Periodic();

 private:
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace unwindfs::upkeep
