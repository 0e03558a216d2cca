// Who may read what is archived: those who may read it in the mount.
#pragma once

#include <sys/stat.h>

#include <string_view>

#include "convert/base/result.h"
#include "fs/config.h"

namespace unwindfs::upkeep {

// Readers may list it. Others may pass through, to reach the views of their own recordings.
Result<> ShareDirectory(const Config& config, int fd, std::string_view name);

// For a profile whose recording is `owner`'s.
Result<> GrantReaders(const Config& config, int fd, uid_t owner);

// Gives `fd` the readers that an archived view has, whatever the mount's are now.
Result<> CopyReaders(int view_fd, const struct stat& view, int fd);

}  // namespace unwindfs::upkeep
