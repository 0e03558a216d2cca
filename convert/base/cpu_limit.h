// Stops C code that has no way to be stopped, by a timer on the thread's CPU time. Any thread may
// call it. The signal is SIGVTALRM.
#pragma once

#include <cstdint>

namespace unwindfs {

// A call that takes less is never stopped, and none takes more than about twice this.
inline constexpr int64_t kCpuLimitNs = 250'000'000;

// False if `work` was stopped. It is left by a longjmp, so it must own nothing, hold no lock and
// not allocate. Nearly every call is without a system call.
[[nodiscard]] bool RunWithinCpuLimit(void (*work)(void*), void* argument);
// For `work` to call: it is stopped at once.
[[noreturn]] void StopLimitedWork();

}  // namespace unwindfs
