// Writes a .tar.zst, with no owner and no time, so that its bytes depend on its files alone.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "convert/profile/bundle_files.h"

namespace unwindfs::exports {

// Of any size, by their paths.
using TarFiles = std::vector<std::pair<std::string, UniqueFd>>;

// The bundle comes last, in the directory `symbols` after `prefix`.
Result<> WriteTarZst(const TarFiles& files, std::string_view prefix,
                     const profile::BundleFiles& bundle, int fd);

}  // namespace unwindfs::exports
