#include "fs/daemon/preflight.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "fs/tree/status.h"

namespace unwindfs::daemon {
namespace {

// The path need not exist.
Result<std::string> Canonical(const std::string& path) {
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::absolute(path, error);
  if (!error) resolved = std::filesystem::weakly_canonical(resolved, error);
  if (error) return Fail("cannot resolve {}: {}", path, error.message());
  return (resolved.has_filename() ? resolved : resolved.parent_path()).string();
}

bool DetachMount(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (umount2(path.c_str(), MNT_DETACH) == 0) return true;
  const std::array<const char*, 5> words = {"fusermount3", "-uzq", "--", path.c_str(), nullptr};
  pid_t pid = 0;
  int status = 0;
  return posix_spawnp(&pid, words[0], nullptr, nullptr, const_cast<char* const*>(words.data()),
                      environ) == 0 &&
         waitpid(pid, &status, 0) == pid && status == 0;
}

Result<> CheckSource(const std::string& source) {
  struct stat status {};
  if (stat(source.c_str(), &status) != 0) {
    if (errno != ENOENT) return FailErrno("cannot reach the source directory {}", source);
    return Fail("the source directory {0} does not exist{1}; create it with: mkdir -p {0}", source,
                source.find('/') == std::string::npos ? ", and there is no such command" : "");
  }
  if (!S_ISDIR(status.st_mode)) {
    return Fail(
        "{0} is not a directory; mount the directory that holds it, or convert it with: "
        "unwindfs convert {0} -o OUTPUT",
        source);
  }
  if (faccessat(AT_FDCWD, source.c_str(), R_OK | X_OK, AT_EACCESS) != 0) {
    return Fail("cannot read the source directory {}; mount as its owner or as root", source);
  }
  return {};
}

Result<> CheckMountpoint(const std::string& mountpoint) {
  while (IsDeadMount(mountpoint)) {
    if (!DetachMount(mountpoint)) {
      return Fail("{0} is a mount whose daemon has died; clear it with: sudo umount -l {0}",
                  mountpoint);
    }
    Log(LogLevel::kInfo, "cleared a dead mount at {}", mountpoint);
  }
  struct stat status {};
  if (stat(mountpoint.c_str(), &status) != 0) {
    if (errno != ENOENT) return FailErrno("cannot reach the mountpoint {}", mountpoint);
    return Fail("the mountpoint {0} does not exist; create it with: mkdir -p {0}", mountpoint);
  }
  if (!S_ISDIR(status.st_mode)) return Fail("the mountpoint {} is not a directory", mountpoint);
  struct statfs facts {};
  if (statfs(mountpoint.c_str(), &facts) == 0 && facts.f_type == FUSE_SUPER_MAGIC &&
      getxattr(mountpoint.c_str(), std::string(tree::kStatusAttribute).c_str(), nullptr, 0) > 0) {
    return Fail("{0} is already mounted; unmount it with: fusermount3 -u {0}", mountpoint);
  }
  return {};
}

Result<> CheckDevice() {
  const UniqueFd device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (device) return {};
  if (errno == EACCES || errno == EPERM) {
    return Fail(
        "no permission to open /dev/fuse; run as root, or allow it with: sudo chmod 666 /dev/fuse "
        "(a container needs --device /dev/fuse). `unwindfs convert` needs no mount");
  }
  return Fail(
      "/dev/fuse is missing; load it with: sudo modprobe fuse (a container needs --device "
      "/dev/fuse --cap-add SYS_ADMIN). `unwindfs convert` needs no mount");
}

Result<> CheckOverlaps(const Config& config) {
  const std::string& source = config.source;
  const std::string& archive = config.archive_dir;
  if (!archive.empty() && (IsWithin(archive, source) || IsWithin(source, archive))) {
    return Fail("the archive {} overlaps the source directory {}; choose one outside it", archive,
                source);
  }
  if (IsWithin(source, config.cache_dir)) {
    return Fail("the source directory {} is inside the cache; choose another with -o cache=DIR",
                source);
  }
  if (IsPremounted(config.mountpoint)) return {};
  if (IsWithin(config.mountpoint, source)) {
    return Fail("the mountpoint {} is inside the source directory {}; choose one outside it",
                config.mountpoint, source);
  }
  for (const std::string* directory : {&source, &config.cache_dir, &archive}) {
    if (!IsWithin(*directory, config.mountpoint)) continue;
    return Fail("mounting on {} would hide {}; choose another mountpoint", config.mountpoint,
                *directory);
  }
  return {};
}

bool UsersMayAllowOthers() {
  std::ifstream file("/etc/fuse.conf");
  for (std::string word; file >> word; file.ignore(4096, '\n')) {
    if (word == "user_allow_other") return true;
  }
  return false;
}

}  // namespace

// stat can be answered from the kernel's cache, but statfs always asks the daemon.
bool IsDeadMount(const std::string& path) {
  struct statfs facts {};
  return statfs(path.c_str(), &facts) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

bool IsPremounted(std::string_view mountpoint) {
  constexpr std::string_view kPrefix = "/dev/fd/";
  return mountpoint.starts_with(kPrefix) && mountpoint.size() > kPrefix.size() &&
         mountpoint.find_first_not_of("0123456789", kPrefix.size()) == std::string_view::npos;
}

Result<Config> Preflight(Config config) {
  const bool premounted = IsPremounted(config.mountpoint);
  TRY(CheckSource(config.source));
  if (!premounted) {
    TRY(CheckMountpoint(config.mountpoint));
    config.mountpoint = TRY(Canonical(config.mountpoint));
  }
  config.source = TRY(Canonical(config.source));
  config.cache_dir = TRY(Canonical(config.cache_dir));
  if (!config.archive_dir.empty()) config.archive_dir = TRY(Canonical(config.archive_dir));
  TRY(CheckOverlaps(config));
  if (!premounted) TRY(CheckDevice());
  if (config.readers && !config.allow_other) {
    Log(LogLevel::kWarning, "readers has no effect without allow_other; add -o allow_other");
  }
  return config;
}

Failure ExplainMountFailure(const Config& config) {
  const std::string& mountpoint = config.mountpoint;
  if (IsPremounted(mountpoint)) return Fail("{} is not an open descriptor", mountpoint);
  if (geteuid() != 0 && config.allow_other && !UsersMayAllowOthers()) {
    return Fail(
        "allow_other is for root, unless /etc/fuse.conf has the line user_allow_other; "
        "add that line, or mount as root");
  }
  struct stat status {};
  if (geteuid() != 0 && stat(mountpoint.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    return Fail(
        "cannot mount on {}, which is another user's; choose a directory of your own, "
        "or mount as root",
        mountpoint);
  }
  const bool uses_fusermount =
      geteuid() != 0 || std::ranges::count(config.fuse_options, "auto_unmount") > 0;
  if (const auto refusal = AppArmorRefusal(mountpoint, uses_fusermount))
    return Fail("{}", *refusal);
  return Fail(
      "cannot mount on {}; it takes fusermount3, from the package fuse3, and in a "
      "container the capability SYS_ADMIN and an AppArmor profile that allows mounts",
      mountpoint);
}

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
