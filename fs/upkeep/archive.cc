#include "fs/upkeep/archive.h"

#include <fcntl.h>
#include <sys/acl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <type_traits>

#include "convert/base/file_io.h"
#include "fs/tree/paths.h"

namespace unwindfs::upkeep {
namespace {

constexpr const char* kSymbolsSuffix = ".symbols.tar.zst";
// One writer at a time holds a directory's lock, so these names serve all, and what a killed daemon
// left is overwritten by the next.
constexpr const char* kPartialView = ".unwindfs-partial-view";
constexpr const char* kPartialSymbols = ".unwindfs-partial-symbols";
constexpr size_t kCopyBytes = 1 << 20;

// Calls `use` on each piece of the file, with its offset.
Result<> ForEachPiece(const index::CachedFile& file,
                      const std::function<Result<>(Bytes, uint64_t)>& use) {
  Blob buffer(std::min<uint64_t>(file.size, kCopyBytes));
  for (uint64_t offset = 0; offset < file.size; offset += buffer.size()) {
    buffer.resize(std::min<uint64_t>(file.size - offset, kCopyBytes));
    if (TRY(ReadFullAt(file.fd.get(), buffer, offset)) != buffer.size()) {
      return Fail("a cached file has shrunk");
    }
    TRY(use(buffer, offset));
  }
  return {};
}

bool HasSameBytes(int directory_fd, const std::string& name, const index::CachedFile& file) {
  const UniqueFd fd(
      openat(directory_fd, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (fstat(fd.get(), &status) != 0 || static_cast<uint64_t>(status.st_size) != file.size) {
    return false;
  }
  Blob stored;
  const auto compare = [&](Bytes piece, uint64_t offset) -> Result<> {
    stored.resize(piece.size());
    TRY(ReadFullAt(fd.get(), stored, offset));
    if (!std::equal(piece.begin(), piece.end(), stored.begin())) return Fail("they differ");
    return {};
  };
  return ForEachPiece(file, compare).has_value();
}

// The raw file of an earlier view may be gone, so the view is all that is left of it.
Result<> KeepEarlierView(int directory_fd, const std::string& name, const index::CachedFile& view) {
  struct stat status {};
  const auto exists = [&](const std::string& candidate) {
    return fstatat(directory_fd, candidate.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
  };
  if (!exists(name) || HasSameBytes(directory_fd, name, view)) return {};
  std::string backup;
  for (unsigned number = 1; backup.empty() || exists(backup); ++number) {
    backup = fmt::format("{}.~{}~", name, number);
  }
  for (const char* suffix : {kSymbolsSuffix, ""}) {
    if (renameat(directory_fd, (name + suffix).c_str(), directory_fd, (backup + suffix).c_str()) !=
            0 &&
        errno != ENOENT) {
      return FailErrno("cannot keep the earlier view as {}", backup);
    }
  }
  return {};
}

Result<> Publish(int directory_fd, const char* partial, const std::string& name) {
  if (renameat(directory_fd, partial, directory_fd, name.c_str()) != 0 ||
      fsync(directory_fd) != 0) {
    return FailErrno("cannot write {}", name);
  }
  return {};
}

}  // namespace

Result<> Archive::Prepare() const {
  const std::string& path = config_.archive_dir;
  std::error_code ignored;  // The next step says what is wrong.
  std::filesystem::create_directories(tree::ParentPath(path), ignored);
  const std::string parent_path = std::string(tree::ParentPath(path)) + "/";
  const UniqueFd parent(open(parent_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (access(path.c_str(), F_OK) != 0) {
    if (!parent) return FailErrno("cannot create the archive directory {}", path);
    if (Result<> made = MakeDirectory(parent.get(), std::string(tree::LastName(path))); !made) {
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
  if (config_.allow_other) {
    // Readers may list it. Others may pass through, to reach the views of their own recordings.
    const bool listable = config_.readers && fchown(fd.get(), -1, *config_.readers) == 0;
    if (fchmod(fd.get(), listable ? 0751 : 0711) != 0) return FailErrno("cannot share {}", name);
  }
  if (fsync(parent_fd) != 0) return FailErrno("cannot create {}", name);
  return {};
}

Result<UniqueFd> Archive::OpenDirectory(std::string_view path, IfMissing if_missing) const {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  UniqueFd directory(open(config_.archive_dir.c_str(), kFlags));
  while (directory && !path.empty()) {
    const std::string name(tree::TakeFirstName(path));
    if (if_missing == IfMissing::kCreate) TRY(MakeDirectory(directory.get(), name));
    directory.Reset(openat(directory.get(), name.c_str(), kFlags | O_NOFOLLOW));
  }
  if (!directory) return FailErrno("cannot open its directory");
  return directory;
}

bool Archive::Has(const tree::SourceEntry& recording) const {
  const Result<UniqueFd> directory =
      OpenDirectory(tree::ParentPath(recording.path), IfMissing::kFail);
  const std::string name(tree::LastName(recording.path));
  struct stat status {};
  if (!directory || fstatat(directory->get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return false;
  }
  // The archive's filesystem may keep times to 100 ns, as SMB does, or to the second.
  const timespec& mtime = recording.status.st_mtim;
  const bool same_mtime =
      status.st_mtim.tv_sec == mtime.tv_sec &&
      (status.st_mtim.tv_nsec == 0 || status.st_mtim.tv_nsec / 1000 == mtime.tv_nsec / 1000);
  const int64_t stored_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  return S_ISREG(status.st_mode) && same_mtime && stored_ns > recording.recording->ctime_ns;
}

Result<> Archive::Store(const tree::SourceEntry& recording, const index::CachedFile& view,
                        const index::CachedFile& symbols) const {
  const std::string name(tree::LastName(recording.path));
  if (name.ends_with(kSymbolsSuffix) || name.starts_with(".unwindfs-") || name.ends_with('~')) {
    return Fail("the archive uses such names itself; rename the recording");
  }
  const UniqueFd directory =
      TRY(OpenDirectory(tree::ParentPath(recording.path), IfMissing::kCreate));
  const int fd = directory.get();
  // NFS cannot lock a directory, so threads are kept apart by a mutex too.
  const std::lock_guard lock(mutex_);
  flock(fd, LOCK_EX);
  Result<> stored = [&]() -> Result<> {
    TRY(WriteDurably(fd, kPartialSymbols, symbols, recording));
    TRY(WriteDurably(fd, kPartialView, view, recording));
    TRY(KeepEarlierView(fd, name, view));
    TRY(Publish(fd, kPartialSymbols, name + kSymbolsSuffix));
    return Publish(fd, kPartialView, name);
  }();
  if (!stored) {
    for (const char* partial : {kPartialSymbols, kPartialView}) unlinkat(fd, partial, 0);
  }
  flock(fd, LOCK_UN);  // Closing would not do, while a worker that is being started has a copy.
  return stored;
}

Result<> Archive::WriteDurably(int directory_fd, const char* name, const index::CachedFile& file,
                               const tree::SourceEntry& recording) const {
  unlinkat(directory_fd, name, 0);
  const UniqueFd fd(openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
  if (!fd) return FailErrno("cannot create a file");
  TRY(ForEachPiece(file, [&](Bytes piece, uint64_t) { return WriteAll(fd.get(), piece); }));
  const std::array<timespec, 2> times = {recording.status.st_mtim, recording.status.st_mtim};
  if (futimens(fd.get(), times.data()) != 0) return FailErrno("cannot set a file's time");
  TRY(GrantReaders(fd.get(), recording.recording->owner));
  if (fsync(fd.get()) != 0) return FailErrno("cannot write a file");
  return {};
}

// The file stays the daemon's, since perf refuses one that belongs to neither its caller nor root.
// An ACL lets the recording's owner in, and replaces any that the file inherited.
Result<> Archive::GrantReaders(int fd, uid_t owner) const {
  if (!config_.allow_other) return {};
  const bool has_group = config_.readers && fchown(fd, -1, *config_.readers) == 0;
  std::string text = fmt::format("user::r,group::{},mask::r,other::-", has_group ? 'r' : '-');
  if (owner != geteuid()) text += fmt::format(",user:{}:r", owner);
  if (config_.readers && !has_group) text += fmt::format(",group:{}:r", *config_.readers);
  const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> acl(
      acl_from_text(text.c_str()), acl_free);
  if (acl && acl_set_fd(fd, acl.get()) == 0) return {};

  // Without ACLs the owner has to own it, and the group's members then need `perf report -f`.
  if (errno != EOPNOTSUPP || fchmod(fd, has_group ? 0440 : 0400) != 0 ||
      (fchown(fd, owner, -1) != 0 && errno != EPERM)) {
    return FailErrno("cannot set who may read a file");
  }
  return {};
}

}  // namespace unwindfs::upkeep
