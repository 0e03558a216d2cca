#include "fs/daemon/apparmor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

namespace unwindfs::daemon {
namespace {

std::string FirstLineOf(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

}  // namespace

std::optional<std::string> AppArmorRefusal(const std::string& mountpoint, bool uses_fusermount,
                                           const std::string& root) {
  if (FirstLineOf(root + "/sys/module/apparmor/parameters/enabled") != "Y") return std::nullopt;
  const std::string label = FirstLineOf(root + "/proc/self/attr/current");
  if (label.ends_with(" (enforce)")) {
    return fmt::format(
        "cannot mount on {}: AppArmor confines this process to the profile {}, which must allow "
        "FUSE mounts (a container needs --security-opt apparmor=unconfined). `unwindfs convert` "
        "needs no mount",
        mountpoint, label.substr(0, label.rfind(' ')));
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
