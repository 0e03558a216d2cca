#include "fs/daemon/apparmor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "convert/base/file_io.h"

namespace unwindfs::daemon {

std::optional<std::string> AppArmorRefusal(const std::string& mountpoint, bool uses_fusermount,
                                           const std::string& root) {
  if (!KernelText(root + "/sys/module/apparmor/parameters/enabled").starts_with('Y'))
    return std::nullopt;
  const std::string label = KernelText(root + "/proc/self/attr/current");
  if (const size_t mode = label.find(" (enforce)"); mode != std::string::npos) {
    return fmt::format(
        "cannot mount on {}: AppArmor confines this process to the profile {}, which must allow "
        "FUSE mounts (a container needs --security-opt apparmor=unconfined). `unwindfs convert` "
        "needs no mount",
        mountpoint, label.substr(0, mode));
  }
  // Ubuntu has this profile from 25.04.
  if (uses_fusermount && access((root + "/etc/apparmor.d/fusermount3").c_str(), F_OK) == 0) {
    return fmt::format(
        "cannot mount on {}: AppArmor lets fusermount3 mount only in some places, and `sudo dmesg` "
        "shows what it denied; choose a mountpoint under your home, /mnt, /media or /tmp, or allow "
        "this one in /etc/apparmor.d/local/fusermount3",
        mountpoint);
  }
  return std::nullopt;
}

}  // namespace unwindfs::daemon
