#include "fs/daemon/mount_table.h"

#include <charconv>
#include <map>
#include <sstream>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "fs/daemon/preflight.h"

namespace unwindfs::daemon {
namespace {

// The kernel writes white space and backslashes as \ooo.
std::string UnescapeMountField(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    unsigned char byte = field[at];
    if (byte == '\\' && at + 3 < field.size()) {
      std::from_chars(field.data() + at + 1, field.data() + at + 4, byte, 8);
      at += 3;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

// As mountinfo writes it. Empty when the kernel does not say.
std::string DeviceOfConnection(std::string_view fdinfo) {
  std::istringstream words{std::string(fdinfo)};
  for (std::string word; words >> word;) {
    if (word == "fuse_connection:" && words >> word) return "0:" + word;
  }
  return "";
}

}  // namespace

std::optional<std::string> FindMountpoint(std::string_view mountinfo, std::string_view fdinfo,
                                          std::string_view source) {
  const std::string own_device = DeviceOfConnection(fdinfo);
  std::map<std::string, std::string> found;  // By device, since bind mounts repeat a mount.
  std::istringstream lines{std::string(mountinfo)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string skipped, device, root, mountpoint, type, mounted;
    fields >> skipped >> skipped >> device >> root >> mountpoint;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> mounted;
    const bool matches = own_device.empty()
                             ? type == "fuse.unwindfs" && UnescapeMountField(mounted) == source
                             : device == own_device;
    if (matches && root == "/") found.emplace(device, UnescapeMountField(mountpoint));
  }
  if (found.size() != 1) return std::nullopt;
  return found.begin()->second;
}

std::string MountpointForPeople(const std::string& mountpoint, std::string_view source) {
  if (!IsPremounted(mountpoint)) return mountpoint;
  const std::string fdinfo = KernelText(fmt::format("/proc/self/fdinfo/{}", BaseName(mountpoint)));
  return FindMountpoint(KernelText("/proc/self/mountinfo"), fdinfo, source).value_or(mountpoint);
}

}  // namespace unwindfs::daemon
