// AppArmor refuses a mount with a plain "Permission denied", and says why only in the kernel's log.
#pragma once

#include <optional>
#include <string>

namespace unwindfs::daemon {

// Why it will have refused to mount there, if it confines this process or, with `uses_fusermount`,
// that program. /proc, /sys and /etc are read under `root`.
std::optional<std::string> AppArmorRefusal(const std::string& mountpoint, bool uses_fusermount,
                                           const std::string& root = "");

}  // namespace unwindfs::daemon
