#include "fs/record/window_directory.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <utility>

#include "convert/base/clock.h"
#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/perfdata/format.h"
#include "convert/profile/trailer.h"
#include "fs/record/blocked_threads.h"

namespace unwindfs::record {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr const char* kDayPattern = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";
constexpr const char* kWindowPattern = "[0-9][0-9][0-9][0-9][0-9][0-9]?(_+([0-9])).data";
// For a filesystem such as NFS, which has no files without a name.
constexpr const char* kPartialPattern = ".unwindfs-window-??????";

std::vector<std::filesystem::path> EntriesLike(const std::filesystem::path& directory,
                                               const char* pattern) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    if (fnmatch(pattern, at->path().filename().c_str(), FNM_EXTMATCH) == 0 &&
        !at->is_symlink(error)) {
      paths.push_back(at->path());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

// Nothing else writes a profile that is compressed. This compares a few bytes, and parses none.
bool HoldsAWindow(const std::filesystem::path& path, uint64_t size) {
  constexpr size_t kFeatureBitsOffset = 72;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const auto word_at = [&file](uint64_t offset) {
    std::array<uint8_t, 8> bytes{};
    return ReadFullAt(file.get(), bytes, offset) ? Load<uint64_t>(bytes.data()) : 0;
  };
  const auto start_of = [](std::string_view magic) {
    return Load<uint64_t>(AsBytes(magic).data());
  };
  return word_at(0) == start_of(perf::kPerfMagic) &&
         (word_at(kFeatureBitsOffset) >> static_cast<int>(perf::Feature::kCompressed) & 1) != 0 &&
         word_at(word_at(size - profile::kFooterBytes)) == start_of(profile::kTrailerMagic);
}

// A file that is gone with its process, unless it has been linked by then.
class UnnamedFile {
 public:
  explicit UnnamedFile(const std::filesystem::path& directory)
      : fd_(open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0640)) {
    if (fd_ || errno != EOPNOTSUPP) return;
    partial_path_ =
        directory / fmt::format(".unwindfs-window-{:06x}", MonotonicClockNs() & 0xffffff);
    fd_.Reset(open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640));
    if (!fd_) partial_path_.clear();
  }
  UnnamedFile(const UnnamedFile&) = delete;
  UnnamedFile& operator=(const UnnamedFile&) = delete;
  ~UnnamedFile() {
    if (!partial_path_.empty()) unlink(partial_path_.c_str());
  }

  int fd() const { return fd_.get(); }
  bool LinkAs(const std::string& path) const {
    const std::string own =
        partial_path_.empty() ? fmt::format("/proc/self/fd/{}", fd()) : partial_path_;
    return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

 private:
  UniqueFd fd_;
  std::string partial_path_;
};

void SyncDirectory(const std::filesystem::path& path) {
  fsync(UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

}  // namespace

std::string WindowName(int64_t from_ns) {
  return fmt::format("{:%Y-%m-%d/%H%M%S}.data", fmt::gmtime(std::time_t{from_ns / kSecondNs}));
}

Result<> WindowDirectory::MakeDirectory(const std::filesystem::path& path) const {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return {};
  if (path.has_parent_path() && !std::filesystem::exists(path.parent_path(), error)) {
    TRY(MakeDirectory(path.parent_path()));
  }
  if (mkdir(path.c_str(), 0750) != 0) {
    if (std::filesystem::is_directory(path, error)) return {};
    if (errno == EEXIST) errno = ENOTDIR;
    return FailErrno("{}: cannot keep windows there", path.string());
  }
  on_created_(path);
  SyncDirectory(path / "..");
  return {};
}

Result<> WindowDirectory::Prepare() {
  TRY(MakeDirectory(path_));
  // A full disk may have room by the time that a window ends.
  if (UnnamedFile(path_).fd() < 0 && errno != ENOSPC && errno != EDQUOT) {
    return FailErrno("{}: cannot keep windows there", path_.string());
  }
  // Another recorder's is there for a moment only.
  for (const std::filesystem::path& partial : EntriesLike(path_, kPartialPattern)) {
    struct stat status {};
    if (stat(partial.c_str(), &status) == 0 && status.st_ctime + 2 < std::time(nullptr)) {
      unlink(partial.c_str());
    }
  }
  return {};
}

Result<std::string> WindowDirectory::Add(int fd, int64_t from_ns, int64_t modified_ns) {
  const std::lock_guard lock(mutex_);
  const std::filesystem::path wanted = path_ / WindowName(from_ns);
  TRY(MakeDirectory(wanted.parent_path()));
  const UnnamedFile file(path_);
  if (file.fd() < 0) return FailErrno("cannot create it");
  TRY(CopyRange(fd, 0, TRY(SizeOfFile(fd)), file.fd()));
  const timespec modified{.tv_sec = modified_ns / kSecondNs, .tv_nsec = modified_ns % kSecondNs};
  futimens(file.fd(), std::array{modified, modified}.data());
  if (fsync(file.fd()) != 0) return FailErrno("cannot write");

  std::string path = wanted;
  for (int number = 2; !file.LinkAs(path); ++number) {
    if (errno != EEXIST) return FailErrno("cannot name it");
    path = wanted.parent_path() / fmt::format("{}_{}.data", wanted.stem().string(), number);
  }
  on_created_(path);
  if (retention_.age || retention_.bytes) own_.insert(path);
  SyncDirectory(wanted.parent_path());
  return path;
}

// Oldest first.
std::vector<WindowDirectory::Window> WindowDirectory::ListWindows() {
  std::vector<Window> windows;
  const auto examined = std::exchange(examined_, {});
  for (const std::filesystem::path& day : EntriesLike(path_, kDayPattern)) {
    for (std::filesystem::path& path : EntriesLike(day, kWindowPattern)) {
      struct stat status {};
      if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      const std::pair<uint64_t, int64_t> key(
          status.st_ino, status.st_ctim.tv_sec * kSecondNs + status.st_ctim.tv_nsec);
      const auto known = examined.find(key);
      examined_[key] = known != examined.end() ? known->second : HoldsAWindow(path, status.st_size);
      std::tm start{};
      strptime((day.filename() / path.filename()).c_str(), "%Y-%m-%d/%H%M%S", &start);
      if (examined_[key]) {
        windows.push_back({std::move(path), timegm(&start), static_cast<uint64_t>(status.st_size)});
      }
    }
  }
  return windows;
}

// A clock that leaps ahead by mistake must not take the history with it, so a leap counts only once
// it has stood for a day.
int64_t WindowDirectory::TrustedTime() {
  constexpr int64_t kDayNs = 24 * kSecondNs * 3600;
  const auto since_boot_ns = static_cast<int64_t>(ReadClockNs(CLOCK_BOOTTIME));
  const int64_t offset_ns = WallClockNs() - since_boot_ns;
  if (!trusted_offset_ns_ || offset_ns < *trusted_offset_ns_ + 60 * kSecondNs ||
      since_boot_ns > trusted_at_ns_ + kDayNs) {
    trusted_offset_ns_ = offset_ns;
    trusted_at_ns_ = since_boot_ns;
  }
  return (since_boot_ns + *trusted_offset_ns_) / kSecondNs;
}

void WindowDirectory::Prune() {
  if (!retention_.age && !retention_.bytes) return;
  const std::lock_guard lock(mutex_);
  std::vector<Window> windows = ListWindows();
  // Those of this run are the newest, even if the clock is behind the others' names.
  const auto own =
      std::stable_partition(windows.begin(), windows.end(),
                            [this](const Window& window) { return !own_.contains(window.path); });
  own_.clear();
  for (auto window = own; window != windows.end(); ++window) own_.insert(window->path);
  const int64_t oldest = retention_.age ? TrustedTime() - retention_.age->count() : INT64_MIN;
  uint64_t bytes = 0;
  for (const Window& window : windows) bytes += window.bytes;
  for (size_t index = 0; index + 1 < windows.size(); ++index) {
    const Window& window = windows[index];
    if (window.start >= oldest && bytes <= retention_.bytes.value_or(UINT64_MAX)) continue;
    if (unlink(window.path.c_str()) != 0 && errno != ENOENT) {
      Log(LogLevel::kWarning, "{}",
          FailErrno("cannot delete {}", window.path.string()).value().message);
    }
    bytes -= window.bytes;
    rmdir(window.path.parent_path().c_str());  // Once it is empty.
  }
}

}  // namespace unwindfs::record
