#include "fs/cli/input_list.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <filesystem>

#include <dirent.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <array>
#include <charconv>
#include <map>
#include <memory>
#include "convert/base/file_io.h"
#include "convert/perfdata/recording_files.h"
#include "fs/cli/window_name.h"
#include "fs/tree/source.h"
#include "fs/tree/status.h"
#include "index/checksum.h"

namespace unwindfs::cli {
namespace {

// With stat, a mount would convert the file to learn its size.
// `fd` is the file itself, if it is at hand.
Result<struct statx> LookAt(const std::string& path, int fd = -1) {
  struct statx status {};
  if (path == "-") fd = STDIN_FILENO;
  if (statx(fd >= 0 ? fd : AT_FDCWD, fd >= 0 ? "" : path.c_str(),
            AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) != 0) {
    return FailErrno("cannot open {}", path);
  }
  return status;
}

int64_t ModifiedNs(const std::string& path, Result<struct statx> status) {
  if (status && S_ISDIR(status->stx_mode)) status = LookAt(path + "/data");
  if (status && !S_ISREG(status->stx_mode)) return 0;
  return status ? std::max<int64_t>(
                      1, status->stx_mtime.tv_sec * 1'000'000'000 + status->stx_mtime.tv_nsec)
                : 1;
}

bool IsRecordingAt(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return fd && perf::IsRecording(fd.get());
}

// One with the name of a recording or a pack counts whatever it holds, so that its damage is told.
bool IsListedFile(const std::string& path, std::string_view name) {
  if (name.ends_with("symbols.tar.zst")) return false;
  for (const std::string_view suffix : {".data", ".tar.zst", ".data.zst", ".data.gz", ".data.xz"}) {
    if (name.ends_with(suffix)) return true;
  }
  return IsRecordingAt(path) || access(path.c_str(), R_OK) != 0;
}

// A mount gives it only to a caller who may read the view.
uint64_t StampOfView(const UniqueFd& view) {
  return NumberAttribute(PathOfDescriptor(view.get()), tree::kVersionAttribute).value_or(0);
}

uint64_t StampOfFile(const std::string& path, const struct statx& status) {
  if (!S_ISREG(status.stx_mode) || faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0)
    return 0;
  const auto words = std::to_array<uint64_t>(
      {status.stx_dev_major, status.stx_dev_minor, status.stx_ino, status.stx_size,
       static_cast<uint64_t>(status.stx_mtime.tv_sec), status.stx_mtime.tv_nsec,
       static_cast<uint64_t>(status.stx_ctime.tv_sec), status.stx_ctime.tv_nsec});
  return index::Checksum(BytesOf<uint64_t>(words)) | 1;
}

class DirectoryLister {
 public:
  DirectoryLister(bool is_base, InputList& list) : is_base_(is_base), list_(list) {}

  void List(const std::filesystem::path& directory) { List(directory, NamesIn(directory), {}); }

 private:
  using Names = std::map<std::string, bool>;  // And whether each is a directory, and no link.
  // Which of a directory's windows are listed.
  struct Windows {
    profile::Period starts{0, INT64_MAX};
    std::optional<int64_t> vouching_ns;
    std::map<std::string, Names> days;  // Those that had to be read to learn that.
  };

  Names NamesIn(const std::filesystem::path& directory) {
    Names names;
    const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(directory.c_str()), closedir);
    for (const dirent* entry = nullptr;
         open && (errno = 0, entry = readdir(open.get())) != nullptr;) {
      std::error_code error;
      if (entry->d_name[0] == '.') continue;
      names[entry->d_name] = entry->d_type == DT_DIR ||
                             (entry->d_type == DT_UNKNOWN &&
                              is_directory(symlink_status(directory / entry->d_name, error)));
    }
    if (errno != 0)
      list_.skipped.push_back(FailErrno("cannot list {}", directory.native()).value());
    return names;
  }

  // A window may be of any length, so the last one before the time is needed, however old. So are
  // those of the hour before, in case two recorders share the directory. Hours are kept whole.
  Windows ChooseWindows(const std::filesystem::path& directory, const Names& names) {
    Windows windows;
    if (!list_.wanted) return windows;
    const int64_t before_ns = list_.wanted->from_ns - profile::kHourNs;
    std::vector<std::string> days;
    for (const auto& [name, is_subdirectory] : names) {
      const std::optional<int64_t> day_ns = StartOfDayNamed(name);
      if (is_subdirectory && day_ns && (days.empty() || *day_ns < list_.wanted->to_ns))
        days.push_back(name);
    }
    std::optional<int64_t>& first_ns = windows.vouching_ns;
    for (auto day = days.rbegin(); day != days.rend() && first_ns.value_or(INT64_MAX) > before_ns;
         ++day) {
      const Names& inner = windows.days[*day] = NamesIn(directory / *day);
      for (auto name = inner.rbegin();
           name != inner.rend() && first_ns.value_or(INT64_MAX) > before_ns; ++name) {
        if (const std::optional<int64_t> start_ns = StartOfWindowNamed(*day, name->first))
          first_ns = start_ns;
      }
    }
    if (first_ns) {
      windows.starts = {profile::StepStart(*first_ns, profile::kHourNs),
                        std::max(list_.wanted->to_ns, *first_ns + 1)};
    }
    return windows;
  }

  // `outer` is what the directory above has chosen.
  void List(const std::filesystem::path& directory, const Names& names, const Windows& outer) {
    const bool is_in_mount = MountOf(directory).has_value();
    const UniqueFd mounted(is_in_mount ? open(directory.c_str(), O_PATH | O_CLOEXEC) : -1);
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(directory, error);
    const std::string day = real.filename();
    const Windows windows = ChooseWindows(directory, names);
    for (const auto& [name, is_subdirectory] : names) {
      const std::optional<int64_t> named_ns = StartOfWindowNamed(day, name);
      if (named_ns && (*named_ns < outer.starts.from_ns ||
                       profile::StepStart(*named_ns, profile::kHourNs) >= outer.starts.to_ns)) {
        continue;
      }
      const std::string path = directory / name;
      if (const auto inner = windows.days.find(name); inner != windows.days.end()) {
        if (is_in_mount || !IsRecordingAt(path)) {
          List(path, inner->second, windows);
          continue;
        }
      } else if (is_subdirectory && windows.vouching_ns && StartOfDayNamed(name)) {
        continue;
      }
      // A mount is asked anew for each part of a path, each time.
      const UniqueFd view(mounted ? openat(mounted.get(), name.c_str(), O_PATH | O_CLOEXEC) : -1);
      const Result<struct statx> status = LookAt(path, view.get());
      const bool is_directory = status && S_ISDIR(status->stx_mode);
      if (is_directory && (is_in_mount || !IsRecordingAt(path))) {
        if (is_subdirectory) List(path);
      } else if (is_directory || is_in_mount ||
                 ((!status || S_ISREG(status->stx_mode)) && IsListedFile(path, name))) {
        list_.inputs.push_back({.name = path,
                                .modified_ns = ModifiedNs(path, status),
                                .is_base = is_base_,
                                .is_listed = true,
                                .is_in_mount = is_in_mount,
                                .named_ns = named_ns,
                                .vouches_for_names = named_ns && named_ns == outer.vouching_ns});
        InputState& state = list_.states.emplace_back();
        if (list_.wants_states && status && !real.empty()) {
          state = {is_in_mount ? StampOfView(view) : StampOfFile(path, *status),
                   fmt::format("{}/{}", real.native(), name)};
        }
      }
    }
  }

  const bool is_base_;
  InputList& list_;
};

}  // namespace

std::optional<uint64_t> NumberAttribute(const std::string& path, std::string_view name) {
  std::array<char, 24> text{};
  const ssize_t size = getxattr(path.c_str(), std::string(name).c_str(), text.data(), text.size());
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + std::max<ssize_t>(size, 0), number);
  return number != 0 ? std::optional(number) : std::nullopt;
}

std::optional<std::string> MountOf(const std::string& directory) {
  const auto is_on_fuse = [](const std::filesystem::path& path) {
    struct statfs status {};
    return statfs(path.c_str(), &status) == 0 && status.f_type == FUSE_SUPER_MAGIC;
  };
  std::error_code error;
  for (std::filesystem::path at = std::filesystem::canonical(directory, error);
       at.has_relative_path() && is_on_fuse(at); at = at.parent_path()) {
    if (std::filesystem::is_directory(at / tree::kViewsName, error)) return at;
  }
  return std::nullopt;
}

bool IsDirectoryOfInputs(const std::string& operand) {
  const Result<struct statx> status = LookAt(operand);
  return status && S_ISDIR(status->stx_mode) && (MountOf(operand) || !IsRecordingAt(operand));
}

Result<> ListInputs(const std::string& operand, bool is_base, InputList& list) {
  TRY(LookAt(operand));
  if (!IsDirectoryOfInputs(operand)) {
    list.inputs.push_back(
        {.name = operand, .modified_ns = ModifiedNs(operand, LookAt(operand)), .is_base = is_base});
    list.states.emplace_back();
    return {};
  }
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(operand, error);
  if (MountOf(operand) && std::find(real.begin(), real.end(), tree::kViewsName) != real.end()) {
    return Fail("{} holds each profile in many forms: name the same path without {}/", operand,
                tree::kViewsName);
  }
  DirectoryLister(is_base, list).List(operand);
  return {};
}

}  // namespace unwindfs::cli
