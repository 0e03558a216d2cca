// The protocol of sd_notify(3), by which a service talks to systemd. systemd keeps it stable for
// programs that cannot link libsystemd, as the static one cannot. Any thread may call these.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::service {

// Does nothing outside a service.
void Notify(std::string_view message);

// Returns once systemd has acted on the message. `fd` goes with it, unless it is -1.
Result<> NotifyAndWait(std::string_view message, int fd = -1);

// How long this process may go without sending WATCHDOG=1.
std::optional<std::chrono::microseconds> WatchdogTimeout();

}  // namespace unwindfs::service
