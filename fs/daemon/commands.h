// The two commands that concern a mount.
#pragma once

#include <string>
#include <vector>

#include "convert/base/result.h"

namespace unwindfs {

struct Config;

struct MountRequest {
  std::string source;
  std::string mountpoint;  // A directory, or /dev/fd/N when a helper has already mounted it.
  bool foreground = false;
  // The generic options of mount(8), such as "nosuid", for which IsGenericMountOption holds.
  std::vector<std::string> generic_options;
};

// Whether "name" or "name=value" is an option that fstab may give to any filesystem.
bool IsGenericMountOption(std::string_view option);

// In the foreground, serves until unmounted or told to stop. Otherwise it forks the daemon and
// returns once that has mounted, so no thread may have been started and no cache opened before.
Result<> RunMount(const MountRequest& request, const Config& config);

// Prints the status of the daemon that serves `mountpoint`.
Result<> RunStatus(const std::string& mountpoint, bool json);

}  // namespace unwindfs
