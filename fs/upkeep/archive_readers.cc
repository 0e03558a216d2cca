#include "fs/upkeep/archive_readers.h"

#include <sys/acl.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <type_traits>

namespace unwindfs::upkeep {
namespace {

using Acl = std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)>;

}  // namespace

Result<> ShareDirectory(const Config& config, int fd, std::string_view name) {
  if (!config.allow_other) return {};
  const bool listable = config.readers && fchown(fd, -1, *config.readers) == 0;
  if (fchmod(fd, listable ? 0751 : 0711) != 0) return FailErrno("cannot share {}", name);
  return {};
}

// The file stays the daemon's, since perf refuses one that belongs to neither its caller nor root.
// An ACL lets the recording's owner in, and replaces any that the file inherited.
Result<> GrantReaders(const Config& config, int fd, uid_t owner) {
  if (!config.allow_other) return {};
  const bool has_group = config.readers && fchown(fd, -1, *config.readers) == 0;
  std::string text = fmt::format("user::r,group::{},mask::r,other::-", has_group ? 'r' : '-');
  if (owner != geteuid()) text += fmt::format(",user:{}:r", owner);
  if (config.readers && !has_group) text += fmt::format(",group:{}:r", *config.readers);
  const Acl acl(acl_from_text(text.c_str()), acl_free);
  if (acl && acl_set_fd(fd, acl.get()) == 0) return {};

  // Without ACLs the owner has to own it, and the group's members then need `perf report -f`.
  if (errno != EOPNOTSUPP || fchmod(fd, has_group ? 0440 : 0400) != 0 ||
      (fchown(fd, owner, -1) != 0 && errno != EPERM)) {
    return FailErrno("cannot set who may read a file");
  }
  return {};
}

Result<> CopyReaders(int view_fd, const struct stat& view, int fd) {
  const Acl acl(acl_get_fd(view_fd), acl_free);
  if ((acl ? acl_set_fd(fd, acl.get()) : fchmod(fd, view.st_mode)) != 0 ||
      fchown(fd, view.st_uid, view.st_gid) != 0) {
    return FailErrno("cannot set who may read a file");
  }
  return {};
}

}  // namespace unwindfs::upkeep
