#include "fs/cli/input_list.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "convert/perfdata/recording_files.h"
#include "convert/profile/bundle_files.h"
#include "fs/cli/input.h"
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
  if (status && S_ISDIR(status->stx_mode))
    status =
        LookAt(path + "/data").or_else([&](const Error&) { return LookAt(path + "/perf.data"); });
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

// An archive has a link for a recording that came under a second name.
bool IsSecondName(const std::filesystem::directory_entry& entry, const std::string& top) {
  std::error_code error;
  return entry.is_symlink(error) &&
         index::IsUnder(std::filesystem::canonical(entry, error).native(),
                        std::filesystem::canonical(top, error).native());
}

void ListDirectory(const std::filesystem::path& directory, const std::string& top, bool is_base,
                   InputList& list) {
  std::error_code error;
  std::vector<std::filesystem::directory_entry> entries;
  for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    if (!at->path().filename().native().starts_with('.') && !IsSecondName(*at, top))
      entries.push_back(*at);
  }
  if (error) {
    errno = error.value();
    list.skipped.push_back(FailErrno("cannot list {}", directory.native()).value());
  }
  std::ranges::sort(entries);
  const bool is_in_mount = IsInMount(directory);
  for (const std::filesystem::directory_entry& entry : entries) {
    const std::string& path = entry.path().native();
    const Result<struct statx> status = LookAt(path);
    const bool is_directory = status && S_ISDIR(status->stx_mode);
    if (is_directory && (is_in_mount || !IsRecordingAt(path))) {
      if (!entry.is_symlink(error)) ListDirectory(entry.path(), top, is_base, list);
    } else if (is_directory || is_in_mount ||
               ((!status || S_ISREG(status->stx_mode)) &&
                IsListedFile(path, entry.path().filename().native()))) {
      list.inputs.push_back({path, ModifiedNs(path), is_base, true, is_in_mount});
    }
  }
}

}  // namespace

bool IsUnpackedPack(const std::string& directory) {
  const std::filesystem::path top = directory;
  std::error_code error;
  if (!std::filesystem::exists(top / profile::kBundleDirectory / profile::kManifestPath, error) ||
      !std::filesystem::exists(top / kPackedView, error)) {
    return false;
  }
  InputList list;
  ListDirectory(top, directory, false, list);
  return list.inputs.size() <= 1 && list.skipped.empty();
}

bool IsDirectoryOfInputs(const std::string& operand) {
  const Result<struct statx> status = LookAt(operand);
  return status && S_ISDIR(status->stx_mode) && !IsUnpackedPack(operand) &&
         (IsInMount(operand) || !IsRecordingAt(operand));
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
  if (IsInMount(operand) && std::find(real.begin(), real.end(), tree::kViewsName) != real.end()) {
    return Fail("{} holds each profile in many forms: name the same path without {}/", operand,
                tree::kViewsName);
  }
  const size_t before = list.inputs.size();
  const size_t skipped_before = list.skipped.size();
  ListDirectory(operand, operand, is_base, list);
  if (list.inputs.size() > before) return {};
  if (list.skipped.size() > skipped_before) return Failure(list.skipped.back());
  return Fail("{} holds no recording, view or pack{}", operand,
              IsInMount(operand)
                  ? " that you may read: a mount shows others' only to its group of readers"
                  : "");
}

}  // namespace unwindfs::cli
