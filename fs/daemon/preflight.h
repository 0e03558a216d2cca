// What is checked and put right before mounting. Each error names the fix.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "fs/config.h"

namespace unwindfs::daemon {

// Whether it is /dev/fd/N, which a helper has mounted already.
bool IsPremounted(std::string_view mountpoint);

// Whether it is a mount whose daemon has died.
bool IsDeadMount(const std::string& path);

// The same configuration, with its directories absolute and free of symlinks. Clears a mount whose
// daemon has died.
Result<Config> Preflight(Config config);

// Once libfuse has failed to mount, and has printed what it knows.
Failure ExplainMountFailure(const Config& config);

// AppArmor refuses a mount with a plain "Permission denied", and says why only in the kernel's log.
// Why it will have refused to mount there, if it confines this process or, with `uses_fusermount`,
// that program. /proc, /sys and /etc are read under `root`.
std::optional<std::string> AppArmorRefusal(const std::string& mountpoint, bool uses_fusermount,
                                           const std::string& root = "");

}  // namespace unwindfs::daemon
