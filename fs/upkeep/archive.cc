#include "fs/upkeep/archive.h"

#include <fcntl.h>
#include <sys/acl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <type_traits>

#include "convert/base/file_io.h"
#include "convert/base/result.h"
#include "convert/base/text.h"
#include "convert/perfdata/bundle_name.h"
#include "fs/config.h"
#include "fs/tree/inputs.h"
#include "fs/tree/paths.h"
#include "fs/upkeep/partial_file.h"

namespace unwindfs::upkeep {
namespace {

// Who may read what is archived: those who may read it in the mount.

using Acl = std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)>;

// Readers may list it. Others may pass through, to reach the views of their own recordings.
Result<> ShareDirectory(const Config& config, int fd, std::string_view name) {
  if (!config.allow_other) return {};
  const bool listable = config.readers && fchown(fd, -1, *config.readers) == 0;
  if (fchmod(fd, listable ? 0751 : 0711) != 0) return FailErrno("cannot share {}", name);
  return {};
}

// The file stays the daemon's, since perf refuses one that belongs to neither its caller nor root.
// An ACL lets the recording's owner in, and replaces any that the file inherited.
// For a profile whose recording is `owner`'s.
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

// Gives `fd` the readers that an archived view has, whatever the mount's are now.
Result<> CopyReaders(int view_fd, const struct stat& view, int fd) {
  const Acl acl(acl_get_fd(view_fd), acl_free);
  if ((acl ? acl_set_fd(fd, acl.get()) : fchmod(fd, view.st_mode)) != 0 ||
      fchown(fd, view.st_uid, view.st_gid) != 0) {
    return FailErrno("cannot set who may read a file");
  }
  return {};
}

// One writer at a time holds the lock, so these names serve all, and what a killed daemon left is
// overwritten by the next.
constexpr const char* kPartialView = ".unwindfs-partial-view";
constexpr const char* kPartialLink = ".unwindfs-partial-link";

// 0 if nothing has that name.
mode_t TypeAt(int directory_fd, const std::string& name) {
  struct stat status {};
  if (fstatat(directory_fd, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return 0;
  return status.st_mode & S_IFMT;
}

Result<> CheckName(std::string_view name) {
  if (name.ends_with(perf::kBundleSuffix) || name.starts_with(tree::kPartialPrefix) ||
      name.ends_with('~')) {
    return Fail("the archive uses such names itself; rename {}", name);
  }
  return {};
}

// An empty `target` removes the link.
Result<> SetOwnLink(int directory_fd, std::string_view source_tag, std::string_view name,
                    const std::string& target) {
  const std::string link_name = tree::OwnLinkName(source_tag, name);
  if (target.empty()) {
    if (unlinkat(directory_fd, link_name.c_str(), 0) == 0 || errno == ENOENT) return {};
    return FailErrno("cannot remove {}", link_name);
  }
  const PartialFile link(directory_fd, kPartialLink);
  TRY(link.WriteLink(target));
  return link.Publish(link_name);
}

}  // namespace

bool IsOrWasAt(std::string_view path, std::string_view original) {
  const size_t suffix = path.rfind(".~");
  return path == original ||
         (suffix != std::string_view::npos && path.ends_with('~') && path.size() - suffix < 16 &&
          path == tree::ChildPath(tree::ParentPath(original),
                                  perf::NameWithSuffix(BaseName(original), path.substr(suffix))));
}

Result<> Archive::Prepare() const {
  const std::string& path = config_.archive_dir;
  std::error_code ignored;  // The next step says what is wrong.
  std::filesystem::create_directories(tree::ParentPath(path), ignored);
  const std::string parent_path = std::string(tree::ParentPath(path)) + "/";
  const UniqueFd parent(open(parent_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (access(path.c_str(), F_OK) != 0) {
    if (!parent) return FailErrno("cannot create the archive directory {}", path);
    if (Result<> made = MakeDirectory(parent.get(), std::string(BaseName(path))); !made) {
      return InContext(fmt::format("archive={}", path), made.error());
    }
  }
  if (faccessat(AT_FDCWD, (path + "/").c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    return FailErrno("cannot write to the archive directory {}", path);
  }
  return {};
}

Result<> Archive::MakeDirectory(int parent_fd, const std::string& name) const {
  if (mkdirat(parent_fd, name.c_str(), 0700) != 0) {
    if (errno == EEXIST) return {};
    return FailErrno("cannot create {}", name);
  }
  const UniqueFd fd(
      openat(parent_fd, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd) return FailErrno("cannot open {}", name);
  TRY(ShareDirectory(config_, fd.get(), name));
  if (fsync(parent_fd) != 0) return FailErrno("cannot create {}", name);
  return {};
}

Result<UniqueFd> Archive::OpenDirectory(std::string_view path, IfMissing if_missing) const {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  UniqueFd directory(open(config_.archive_dir.c_str(), kFlags));
  while (directory && !path.empty()) {
    const std::string name(TakeUntil('/', path));
    if (if_missing == IfMissing::kCreate) TRY(MakeDirectory(directory.get(), name));
    directory.Reset(openat(directory.get(), name.c_str(), kFlags | O_NOFOLLOW));
  }
  if (!directory) return FailErrno("cannot open its directory");
  return directory;
}

bool Archive::HasFile(std::string_view path) const {
  const Result<UniqueFd> directory = OpenDirectory(tree::ParentPath(path), IfMissing::kFail);
  return directory && TypeAt(directory->get(), std::string(BaseName(path))) == S_IFREG;
}

Result<> Archive::Exclusively(const std::function<bool()>& may_wait,
                              const std::function<Result<>()>& change) const {
  const UniqueFd root = TRY(OpenDirectory("", IfMissing::kFail));
  // NFS cannot lock a directory, so threads are kept apart by a mutex too.
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!(lock || lock.try_lock()) ||
         (flock(root.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
    if (!may_wait()) {
      return FailWith(EBUSY, "cannot lock the archive");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  Result<> changed = change();
  flock(root.get(), LOCK_UN);  // Closing would not do, while a worker being started has a copy.
  return changed;
}

// The recording of an earlier view may be gone, so the view is all that is left of it.
Result<> Archive::Vacate(int fd, const std::string& path) const {
  const std::string name(BaseName(path));
  const std::string bundle = perf::BundleName(name);
  const mode_t type = TypeAt(fd, name);
  if (type == S_IFLNK) {
    unlinkat(fd, name.c_str(), 0);
  } else if (type != 0) {
    std::string backup;
    for (unsigned number = 1; backup.empty() || TypeAt(fd, backup) != 0; ++number) {
      backup = perf::NameWithSuffix(name, fmt::format(".~{}~", number));
    }
    // First, since a link that leads nowhere for a moment is better than one to another profile.
    const tree::ArchiveLinks all = TRY(links_());
    for (const auto& [link, target] : all) {
      if (!IsWithin(target, path)) continue;
      TRY(PutLinks(link,
                   tree::ChildPath(tree::ParentPath(path), backup) + target.substr(path.size())));
    }
    const UniqueFd view(openat(fd, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    const std::string from = tree::ReadArchiveMark(view.get()).value_or(tree::ArchiveMark()).source;
    if (!from.empty() && from != source_tag_) TRY(SetOwnLink(fd, from, name, backup));
    const std::string backup_bundle = perf::BundleName(backup);
    const bool has_bundle = TypeAt(fd, bundle) != 0;
    if (has_bundle) unlinkat(fd, backup_bundle.c_str(), 0);
    // A filesystem without hard links leaves the view without its bundle for a moment.
    if ((has_bundle && linkat(fd, bundle.c_str(), fd, backup_bundle.c_str(), 0) != 0 &&
         renameat(fd, bundle.c_str(), fd, backup_bundle.c_str()) != 0) ||
        renameat(fd, name.c_str(), fd, backup.c_str()) != 0) {
      return FailErrno("cannot keep the earlier view as {}", backup);
    }
  }
  if (unlinkat(fd, bundle.c_str(), 0) != 0 && errno != ENOENT) {
    return FailErrno("cannot replace {}", bundle);
  }
  return SetOwnLink(fd, source_tag_, name, "");
}

Result<> Archive::ClearWayTo(std::string_view path) const {
  for (std::string reached; !path.empty();) {
    const UniqueFd directory = TRY(OpenDirectory(reached, IfMissing::kFail));
    const std::string name(TakeUntil('/', path));
    reached = tree::ChildPath(reached, name);
    const mode_t type = TypeAt(directory.get(), name);
    if (type == 0) break;
    // Link makes none to a directory.
    if (struct stat target{}; type == S_IFLNK &&
                              fstatat(directory.get(), name.c_str(), &target, 0) == 0 &&
                              S_ISDIR(target.st_mode)) {
      break;
    }
    if ((type == S_IFDIR) != path.empty()) continue;
    TRY(CheckName(name));
    return Vacate(directory.get(), reached);
  }
  return {};
}

Result<> Archive::ShowAsOwn(std::string_view path, std::string_view view) const {
  const UniqueFd directory = TRY(OpenDirectory(tree::ParentPath(path), IfMissing::kFail));
  return SetOwnLink(directory.get(), source_tag_, BaseName(path),
                    std::string(view == path ? std::string_view() : BaseName(view)));
}

Result<> Archive::Store(const tree::SourceEntry& recording, const tree::ArchiveMark& mark,
                        const index::CachedFile& view) const {
  const std::string name(BaseName(recording.path));
  TRY(CheckName(name));
  const UniqueFd directory =
      TRY(OpenDirectory(tree::ParentPath(recording.path), IfMissing::kCreate));
  const PartialFile new_view(directory.get(), kPartialView);
  TRY(new_view.Write(view, recording.status.st_mtim, [&](int fd) {
    tree::WriteArchiveMark(fd, mark);
    return GrantReaders(config_, fd, mark.owner);
  }));
  TRY(Vacate(directory.get(), recording.path));
  return new_view.Publish(name);
}

Result<> Archive::Link(const tree::SourceEntry& recording, const std::string& target) const {
  const std::string name(BaseName(recording.path));
  TRY(CheckName(name));
  const UniqueFd directory =
      TRY(OpenDirectory(tree::ParentPath(recording.path), IfMissing::kCreate));
  TRY(Vacate(directory.get(), recording.path));
  TRY(PutLinks(recording.path, target));
  const std::array<timespec, 2> times = {recording.status.st_mtim, recording.status.st_mtim};
  utimensat(directory.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  return {};
}

Result<> Archive::PutLinks(std::string_view path, std::string_view target) const {
  const std::string_view parent = tree::ParentPath(path);
  const UniqueFd directory = TRY(OpenDirectory(parent, IfMissing::kFail));
  const std::string relative = std::filesystem::path(target).lexically_relative(parent);
  const PartialFile link(directory.get(), kPartialLink);
  // An earlier release linked the bundle too. A reader finds that beside the target.
  unlinkat(directory.get(), perf::BundleName(BaseName(path)).c_str(), 0);
  TRY(link.WriteLink(relative));
  return link.Publish(std::string(BaseName(path)));
}

Result<> Archive::Replace(const perf::RecordingFiles& archived, const tree::ArchiveMark& mark,
                          const index::CachedFile& better) const {
  const UniqueFd directory = TRY(OpenDirectory(tree::ParentPath(archived.name), IfMissing::kFail));
  const std::string name(BaseName(archived.name));
  const std::string bundle = perf::BundleName(name);
  if (!archived.bundle && TypeAt(directory.get(), bundle) != 0) {
    return Fail("{} cannot be read, or is not its view's owner's", bundle);
  }
  const struct stat old = TRY(StatusOfFile(archived.main.get()));
  const PartialFile partial(directory.get(), kPartialView);
  TRY(partial.Write(better, old.st_mtim, [&](int fd) {
    tree::WriteArchiveMark(fd, mark);
    return CopyReaders(archived.main.get(), old, fd);
  }));
  TRY(partial.Publish(name));
  unlinkat(directory.get(), bundle.c_str(), 0);
  return {};
}

}  // namespace unwindfs::upkeep
