// The cache of a command that can do without one.
#pragma once

#include <memory>

#include "convert/base/result.h"
#include "fs/config.h"
#include "index/cache.h"

namespace unwindfs::cli {

// Null unless --cache was given.
Result<std::unique_ptr<index::Cache>> OpenOptionalCache(const Config& config);

// For when the command has delivered its result, so a failure is only a warning.
void MaintainOptionalCache(const Config& config, index::Cache* cache);

}  // namespace unwindfs::cli
