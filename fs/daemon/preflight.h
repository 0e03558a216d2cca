// What is checked and put right before mounting. Each error names the fix.
#pragma once

#include <string_view>

#include "convert/base/result.h"
#include "fs/config.h"

namespace unwindfs::daemon {

// Whether it is /dev/fd/N, which a helper has mounted already.
bool IsPremounted(std::string_view mountpoint);

// The same configuration, with its directories absolute and free of symlinks. Clears a mount whose
// daemon has died.
Result<Config> Preflight(Config config);

// Once libfuse has failed to mount, and has printed what it knows.
Failure ExplainMountFailure(const Config& config);

}  // namespace unwindfs::daemon
