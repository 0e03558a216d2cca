// Runs a daemon in the background, and tells the process that started it how the start went.
#pragma once

#include <functional>

#include "convert/base/result.h"

namespace unwindfs::daemon {

// The function that a daemon calls once it serves. No other thread may log during the call.
using OnReady = std::function<void()>;

// Forks, and runs `serve` in the child, which exits when that returns. Returns once `serve` has
// called its argument, or else with its error. Until then the child logs to stderr; afterwards it
// logs to syslog.
Result<> RunDetached(const std::function<Result<>(const OnReady&)>& serve);

}  // namespace unwindfs::daemon
