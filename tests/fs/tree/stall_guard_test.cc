#include "fs/tree/stall_guard.h"

#include <gmock/gmock.h>

#include <chrono>
#include <future>
#include <thread>

namespace unwindfs {
namespace {

using namespace std::chrono_literals;
using tree::StallGuard;

// It is on no disk, so the shorter patience of two seconds holds.
constexpr const char* kRoot = "/proc";

// To the guard, a thread that runs looks like one that waits for a CPU.
TEST(StallGuard, AShortSleepAfterALongWaitForACpuIsNoStall) {
  StallGuard guard(kRoot);
  const Result<int> answer = guard.Run<int>("busy", [](const StallGuard::Step&) -> Result<int> {
    const auto until = std::chrono::steady_clock::now() + 2100ms;
    while (std::chrono::steady_clock::now() < until) std::this_thread::yield();
    std::this_thread::sleep_for(600ms);
    return 7;
  });
  EXPECT_EQ(answer.value_or(0), 7);
}

TEST(StallGuard, AThreadThatSleepsOnStallsItsPathAndNoOther) {
  StallGuard guard(kRoot);
  std::promise<void> release;
  const Result<int> hung = guard.Run<int>(
      "hung", [released = release.get_future().share()](const StallGuard::Step&) -> Result<int> {
        released.wait();
        return 7;
      });
  EXPECT_EQ(hung ? 0 : hung.error().errno_value, ETIMEDOUT);
  EXPECT_TRUE(guard.IsStalled("hung/below"));
  EXPECT_FALSE(guard.IsStalled("hungry"));
  release.set_value();
}

}  // namespace
}  // namespace unwindfs
