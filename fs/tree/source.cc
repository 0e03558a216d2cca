#include "fs/tree/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <set>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/perfdata/bundle_name.h"
#include "convert/perfdata/compressed_file.h"
#include "convert/perfdata/format.h"
#include "convert/profile/trailer.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {
namespace {

Failure NotShown(std::string_view path) { return FailWith(ENOENT, "{}", path); }

// Sets errno on failure.
UniqueFd Descend(UniqueFd directory, std::string_view path) {
  while (directory && !path.empty()) {
    const std::string name(TakeUntil('/', path));
    if (name == "..") {
      errno = ENOENT;
      return {};
    }
    if (name.empty()) continue;
    directory.Reset(
        openat(directory.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  }
  return directory;
}

// What Descend does, in one call. Whenever it fails, as under some seccomp filters, Descend
// decides.
UniqueFd DescendAtOnce(const std::string& path) {
  if (path.find("/..") != std::string::npos) return {};
  open_how how{};
  how.flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  how.resolve = RESOLVE_NO_SYMLINKS;
  return UniqueFd(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
}

// Looking at a recording should not count as using it, where the kernel lets us say so.
UniqueFd OpenUnseen(int directory_fd, const std::string& path, int flags) {
  // Without O_NONBLOCK, the file's owner could stall the call by holding a lease.
  flags |= O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  UniqueFd fd(openat(directory_fd, path.c_str(), flags | O_NOATIME));
  if (!fd && errno == EPERM) fd.Reset(openat(directory_fd, path.c_str(), flags));
  return fd;
}

UniqueFd ReopenForReading(int path_fd) {
  return OpenUnseen(AT_FDCWD, PathOfDescriptor(path_fd), 0);
}

}  // namespace

struct Source::Shared {
  explicit Shared(const std::string& root) : guard(root) {}

  StallGuard guard;
  std::mutex mutex;
  std::set<std::string> warned;
  std::set<index::RecordingId> profiles;  // Those that have been opened.
};

Source::Source(std::string root, std::string hidden)
    : root_(std::move(root)),
      hidden_(std::move(hidden)),
      shared_(std::make_shared<Shared>(root_)) {}

template <typename T>
Result<T> Source::Guarded(Result<T> (Source::*method)(std::string_view) const,
                          std::string_view path) const {
  return shared_->guard.Run<T>(
      path, [copy = *this, method, own = std::string(path)](const StallGuard::Step& step) mutable {
        copy.step_ = &step;
        return (copy.*method)(own);
      });
}

void Source::WarnOnce(std::string_view path, std::string_view warning) const {
  constexpr size_t kMaxWarnings = 200;
  const std::lock_guard lock(shared_->mutex);
  if (shared_->warned.size() < kMaxWarnings && shared_->warned.emplace(path).second) {
    Log(LogLevel::kWarning, "{}", warning);
  }
}

void Source::WarnIfCompressed(int fd, std::string_view path) const {
  // Bundles, packs and exports may lie beside recordings.
  for (const std::string_view ours : {".tar.", ".pb.gz", ".json.gz", ".pprof"}) {
    if (BaseName(path).find(ours) != std::string_view::npos) return;
  }
  const std::optional<std::string> message = perf::CompressedFileMessage(fd);
  if (message) WarnOnce(path, fmt::format("{} is not shown: {}", EscapedText(path), *message));
}

index::RecordingPlace Source::PlaceOf(std::string_view path) const {
  return {.path = ChildPath(root_, path), .root = root_};
}

Result<UniqueFd> Source::OpenDirectory(std::string_view path) const {
  if (step_ == nullptr) return Guarded(&Source::OpenDirectory, path);
  TRY((*step_)(path));
  if (UniqueFd quick = DescendAtOnce(ChildPath(root_, path))) return quick;
  UniqueFd root = Descend(UniqueFd(open("/", O_PATH | O_DIRECTORY | O_CLOEXEC)), root_);
  if (!root) {
    Failure failure = FailErrno("cannot reach the source directory");
    // ENOENT would tell a program that mirrors the mount that the recordings were deleted.
    failure.value().errno_value = EIO;
    return failure;
  }
  UniqueFd directory = Descend(std::move(root), path);
  if (directory) return directory;
  if (errno == ENOTDIR || errno == ELOOP) return NotShown(path);
  return FailErrno("cannot open {}", path);
}

Result<UniqueFd> Source::OpenChild(int directory_fd, std::string_view path,
                                   struct stat& status) const {
  const std::string name(BaseName(path));
  if (name == "." || name == ".." || path == kViewsName || ChildPath(root_, path) == hidden_) {
    return NotShown(path);
  }
  TRY((*step_)(path));
  // O_PATH first: merely opening a device or a FIFO has effects.
  const UniqueFd handle(openat(directory_fd, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!handle || fstat(handle.get(), &status) != 0) return FailErrno("cannot open {}", path);
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return NotShown(path);
  UniqueFd fd = ReopenForReading(handle.get());
  if (!fd) return FailErrno("cannot read {}", path);
  return fd;
}

// The usual case, in few system calls: a recording that is one readable file. Nothing for any
// other.
std::optional<SourceEntry> Source::InspectPlainFile(int directory_fd, std::string_view path) const {
  SourceEntry entry{.path = std::string(path)};
  const std::string name(BaseName(path));
  // A bundle would be part of its state.
  if (path == kViewsName || !(*step_)(path) ||
      fstatat(directory_fd, name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(entry.status.st_mode) ||
      faccessat(directory_fd, perf::BundleName(name).c_str(), F_OK, 0) == 0) {
    return std::nullopt;
  }
  const index::RecordingId id = entry.recording.emplace(index::RecordingId::FromStat(entry.status));
  // Opening a file is most of the cost, and profiles come by the thousand.
  if (const std::lock_guard lock(shared_->mutex); shared_->profiles.contains(id)) {
    entry.is_profile = true;
    return entry;
  }
  const UniqueFd fd = OpenUnseen(directory_fd, name, O_NOFOLLOW | O_NOCTTY);
  std::array<uint8_t, perf::kPerfMagic.size()> magic{};
  struct stat opened {};
  if (!fd || fstat(fd.get(), &opened) != 0 || index::RecordingId::FromStat(opened) != id ||
      !ReadFullAt(fd.get(), magic, 0) || AsText(magic) != perf::kPerfMagic) {
    return std::nullopt;
  }
  entry.is_profile = profile::ChecksumInFooter(fd.get(), id.size).has_value();
  if (entry.is_profile) {
    constexpr size_t kMaxRemembered = 200'000;
    const std::lock_guard lock(shared_->mutex);
    if (shared_->profiles.size() == kMaxRemembered) shared_->profiles.clear();
    shared_->profiles.insert(id);
  }
  return entry;
}

Result<SourceEntry> Source::InspectChild(int directory_fd, std::string_view path) const {
  if (std::optional<SourceEntry> plain = InspectPlainFile(directory_fd, path)) {
    return *std::move(plain);
  }
  SourceEntry entry{.path = std::string(path)};
  UniqueFd fd = TRY(OpenChild(directory_fd, path, entry.status));
  const bool is_directory = S_ISDIR(entry.status.st_mode);
  if (!perf::IsRecording(fd.get())) {
    if (is_directory) return entry;
    WarnIfCompressed(fd.get(), path);
    return NotShown(path);
  }
  perf::RecordingFiles files = TRY(perf::RecordingFiles::FromFd(std::move(fd), entry.path));
  if (!is_directory) files.AttachBundleAt(directory_fd, BaseName(path));
  if (fstat(files.main.get(), &entry.status) != 0) return FailErrno("cannot examine {}", path);
  entry.recording = TRY(index::RecordingId::Of(files));
  return entry;
}

Result<SourceEntry> Source::Inspect(std::string_view path) const {
  if (step_ == nullptr) return Guarded(&Source::Inspect, path);
  const UniqueFd parent = TRY(OpenDirectory(ParentPath(path)));
  if (!path.empty()) return InspectChild(parent.get(), path);
  SourceEntry root;
  if (fstat(parent.get(), &root.status) != 0) return FailErrno("cannot examine the source");
  return root;
}

Result<perf::RecordingFiles> Source::OpenRecording(std::string_view path) const {
  if (step_ == nullptr) return Guarded(&Source::OpenRecording, path);
  const UniqueFd parent = TRY(OpenDirectory(ParentPath(path)));
  struct stat status {};
  UniqueFd fd = TRY(OpenChild(parent.get(), path, status));
  if (!perf::IsRecording(fd.get())) return NotShown(path);
  perf::RecordingFiles files = TRY(perf::RecordingFiles::FromFd(std::move(fd), std::string(path)));
  if (S_ISREG(status.st_mode)) files.AttachBundleAt(parent.get(), BaseName(path));
  return files;
}

Result<SourceListing> Source::List(std::string_view path) const {
  // Each try that fails finds one more child that hangs, which the next does not touch.
  for (int tries = 8; step_ == nullptr; --tries) {
    Result<SourceListing> tried = Guarded(&Source::List, path);
    if (tried || tried.error().errno_value != ETIMEDOUT || tries == 1 ||
        shared_->guard.IsStalled(path)) {
      return tried;
    }
  }
  const UniqueFd handle = TRY(OpenDirectory(path));
  UniqueFd fd = ReopenForReading(handle.get());
  SourceListing listing;
  const std::string_view shown = path.empty() ? "the source directory" : path;
  if (!fd || fstat(fd.get(), &listing.status) != 0) return FailErrno("cannot list {}", shown);
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(fdopendir(fd.get()), closedir);
  if (!directory) return FailErrno("cannot list {}", shown);
  fd.Release();
  while (true) {
    TRY((*step_)(path));
    errno = 0;
    const dirent* child = readdir(directory.get());
    if (child == nullptr) break;
    const std::string child_path = ChildPath(path, child->d_name);
    Result<SourceEntry> entry = InspectChild(handle.get(), child_path);
    const int error = entry ? 0 : entry.error().errno_value;
    // A listing that is short for want of resources must not pass for a whole one.
    if (error == EMFILE || error == ENFILE || error == ENOMEM) return Failure(entry.error());
    if (error == ETIMEDOUT) {
      if (child->d_type == DT_REG) return Failure(entry.error());
      listing.stalled.push_back(child_path);
      listing.entries.push_back({.path = child_path});
    }
    if (error == EACCES) listing.unreadable.push_back(child_path);
    if (entry) listing.entries.push_back(*std::move(entry));
  }
  if (errno != 0) return FailErrno("cannot list {}", shown);
  std::sort(listing.entries.begin(), listing.entries.end(),
            [](const SourceEntry& a, const SourceEntry& b) { return a.path < b.path; });
  return listing;
}

void Source::Walk(std::string_view top, const std::function<void(const std::string&)>& enter,
                  const std::function<void(const SourceListing&)>& visit) const {
  std::vector<std::string> directories = {std::string(top)};
  while (!directories.empty()) {
    const std::string path = std::move(directories.back());
    directories.pop_back();
    if (enter) enter(path);
    const Result<SourceListing> listing = List(path);
    if (!listing) continue;
    visit(*listing);
    for (const SourceEntry& entry : listing->entries) {
      if (!entry.recording) directories.push_back(entry.path);
    }
  }
}

}  // namespace unwindfs::tree
