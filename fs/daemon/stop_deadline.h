// Bounds the time that the daemon takes to stop. Its threads are joined, and one of them may be
// waiting for a filesystem that hangs. Nothing is lost by leaving it: the cache and the archive
// survive a kill at any moment.
#pragma once

#include <functional>
#include <thread>

namespace unwindfs::daemon {

class StopDeadline {
 public:
  // Unless this object is destroyed within a few seconds, calls `last_act` and ends the process.
  void Start(std::function<void()> last_act);

 private:
  std::jthread thread_;
};

}  // namespace unwindfs::daemon
