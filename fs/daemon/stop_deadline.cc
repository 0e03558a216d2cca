#include "fs/daemon/stop_deadline.h"

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <stop_token>
#include <utility>

#include "convert/base/log.h"

namespace unwindfs::daemon {

void StopDeadline::Start(std::function<void()> last_act) {
  thread_ = std::jthread([act = std::move(last_act)](const std::stop_token& stopped) {
    constexpr std::chrono::seconds kLimit(3);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stopped, kLimit, [] { return false; });
    if (stopped.stop_requested()) return;
    Log(LogLevel::kWarning, "stopping without the work that still waits for a filesystem");
    act();
    std::_Exit(EXIT_SUCCESS);
  });
}

}  // namespace unwindfs::daemon
