#include "fs/cli/input_list.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <filesystem>

#include "convert/perfdata/recording_files.h"
#include "fs/tree/source.h"

namespace unwindfs::cli {
namespace {

// With stat, a mount would convert the file to learn its size.
Result<struct statx> LookAt(const std::string& path) {
  struct statx status {};
  const bool is_stdin = path == "-";
  if (statx(is_stdin ? STDIN_FILENO : AT_FDCWD, is_stdin ? "" : path.c_str(),
            AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MTIME, &status) != 0) {
    return FailErrno("cannot open {}", path);
  }
  return status;
}

int64_t ModifiedNs(const std::string& path) {
  Result<struct statx> status = LookAt(path);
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

void ListDirectory(const std::filesystem::path& directory, bool is_base, InputList& list) {
  std::error_code error;
  std::vector<std::filesystem::directory_entry> entries;
  for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    if (!at->path().filename().native().starts_with('.')) entries.push_back(*at);
  }
  if (error) {
    errno = error.value();
    list.skipped.push_back(FailErrno("cannot list {}", directory.native()).value());
  }
  std::ranges::sort(entries);
  const bool is_in_mount = MountOf(directory).has_value();
  for (const std::filesystem::directory_entry& entry : entries) {
    const std::string& path = entry.path().native();
    const Result<struct statx> status = LookAt(path);
    const bool is_directory = status && S_ISDIR(status->stx_mode);
    if (is_directory && (is_in_mount || !IsRecordingAt(path))) {
      if (!entry.is_symlink(error)) ListDirectory(entry.path(), is_base, list);
    } else if (is_directory || is_in_mount ||
               ((!status || S_ISREG(status->stx_mode)) &&
                IsListedFile(path, entry.path().filename().native()))) {
      list.inputs.push_back({path, ModifiedNs(path), is_base, true, is_in_mount});
    }
  }
}

}  // namespace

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
        {.name = operand, .modified_ns = ModifiedNs(operand), .is_base = is_base});
    return {};
  }
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(operand, error);
  if (MountOf(operand) && std::find(real.begin(), real.end(), tree::kViewsName) != real.end()) {
    return Fail("{} holds each profile in many forms: name the same path without {}/", operand,
                tree::kViewsName);
  }
  ListDirectory(operand, is_base, list);
  return {};
}

}  // namespace unwindfs::cli
