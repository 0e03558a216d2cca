// The two commands that concern a mount.
#pragma once

#include <string>

#include "convert/base/result.h"
#include "fs/config.h"

namespace unwindfs::daemon {

// In the foreground, serves until unmounted or told to stop. Otherwise it forks the daemon and
// returns once that has mounted, so no thread may have been started and no cache opened before.
// The mountpoint may be /dev/fd/N, a descriptor of /dev/fuse that a helper has already mounted.
Result<> RunMount(const Config& config);

// Prints the status of the daemon that serves `mountpoint`.
Result<> RunStatus(const std::string& mountpoint, bool json);

}  // namespace unwindfs::daemon
