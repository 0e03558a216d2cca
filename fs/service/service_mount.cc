#include "fs/service/service_mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/text.h"
#include "convert/base/unique_fd.h"
#include "fs/daemon/preflight.h"
#include "fs/service/notify.h"
#include "index/recording_id.h"

namespace unwindfs::service {
namespace {

namespace fs = std::filesystem;

// Closing the stored descriptor ends a connection that no daemon holds.
Result<> EmptyStore() { return NotifyAndWait("FDSTOREREMOVE=1\nFDNAME=fuse"); }

Result<> EnterHostNamespace() {
  const UniqueFd host(open("/proc/1/ns/mnt", O_RDONLY | O_CLOEXEC));
  if (!host || setns(host.get(), CLONE_NEWNS) != 0) {
    return FailErrno("cannot enter the mount namespace of PID 1");
  }
  return {};
}

Result<> DetachIfDead(const fs::path& mountpoint) {
  while (daemon::IsDeadMount(mountpoint)) {
    if (umount2(mountpoint.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0) {
      return FailErrno("cannot unmount {}", mountpoint.native());
    }
  }
  return {};
}

// Resolves symlinks as far as the path can be followed, which stops at a dead mount.
fs::path Resolve(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (!error) return resolved;
  const fs::path parent = Resolve(path.parent_path());
  return path.has_filename() ? parent / path.filename() : parent;
}

Result<fs::path> PrepareMountpoint(const fs::path& source, const fs::path& given) {
  if (!source.is_absolute() || !given.is_absolute()) {
    return Fail("set SOURCE and MOUNTPOINT to absolute paths in this unit's file in /etc/unwindfs");
  }
  std::error_code error;
  if (!fs::is_directory(source, error)) {
    return Fail("SOURCE {} is not a directory: create it, or change SOURCE", source.native());
  }
  fs::path mountpoint = Resolve(given);
  const std::string real = Resolve(source);
  if (IsWithin(mountpoint.native(), real) || IsWithin(real, mountpoint.native())) {
    return Fail("one of SOURCE {} and MOUNTPOINT {} is inside the other: put them side by side",
                source.native(), given.native());
  }
  TRY(DetachIfDead(mountpoint));
  if (index::IsMountPoint(mountpoint)) {
    return Fail("something is mounted on {}: unmount it, or change MOUNTPOINT", given.native());
  }
  umask(022);
  fs::create_directories(mountpoint, error);
  if (error) return Fail("cannot create {}: {}", given.native(), error.message());
  return mountpoint;
}

// `record` becomes a symlink to the mountpoint. systemd reads the unit's settings anew for each
// command, so by the time of the unmount MOUNTPOINT may name another directory.
Result<> Mount(const fs::path& source, const fs::path& given, const fs::path& record) {
  const fs::path mountpoint = TRY(PrepareMountpoint(source, given));
  const UniqueFd device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!device) return FailErrno("cannot open /dev/fuse (try `modprobe fuse`)");

  unlink(record.c_str());
  if (symlink(mountpoint.c_str(), record.c_str()) != 0) {
    return FailErrno("cannot create {}", record.native());
  }
  // The daemon decides who may read, so the kernel lets everyone ask.
  const std::string options =
      fmt::format("fd={},rootmode={:o},user_id=0,group_id=0,allow_other", device.get(), S_IFDIR);
  if (mount(source.c_str(), mountpoint.c_str(), "fuse.unwindfs",
            MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, options.c_str()) != 0) {
    return FailErrno("cannot mount {}", mountpoint.native());
  }
  return NotifyAndWait("FDSTORE=1\nFDNAME=fuse", device.get());
}

Result<> Unmount(const fs::path& record) {
  std::error_code never_mounted;
  const fs::path mountpoint = fs::read_symlink(record, never_mounted);
  if (never_mounted) return {};
  return DetachIfDead(mountpoint);
}

Result<> Run(const std::vector<std::string>& args) {
  const bool mounting = args.size() == 3 && args[0] == "mount";
  const bool unmounting = args.size() == 1 && args[0] == "unmount";
  const char* runtime_directory = std::getenv("RUNTIME_DIRECTORY");
  if (!(mounting || unmounting) || runtime_directory == nullptr) {
    return Fail("unwindfs.service runs this, as `mount SOURCE MOUNTPOINT` and as `unmount`");
  }
  const fs::path record = fs::path(runtime_directory) / "mountpoint";
  TRY(EnterHostNamespace());
  TRY(EmptyStore());
  return mounting ? Mount(args[1], args[2], record) : Unmount(record);
}

}  // namespace

int MountHelperMain(const std::vector<std::string>& arguments) {
  const Result<> result = Run(arguments);
  // The journal reads the prefix as the priority of an error.
  if (!result) fprintf(stderr, "<3>%s\n", result.error().message.c_str());
  return result ? 0 : 1;
}

}  // namespace unwindfs::service
