#include "fs/cli/input.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>
#include <vector>

#include "convert/base/log.h"
#include "convert/export/formats.h"
#include "convert/perfdata/bundle_name.h"
#include "convert/profile/bundle_files.h"
#include "fs/cli/input_list.h"
#include "fs/tree/layout.h"
#include "fs/tree/source.h"

namespace unwindfs::cli {
namespace {

namespace stdfs = std::filesystem;

// Empty for a pipe, or a file that has no name.
stdfs::path RealPathOf(const perf::RecordingFiles& files) {
  std::error_code error;
  const stdfs::path path = stdfs::canonical(tree::PathOfDescriptor(files.main.get()), error);
  // A recording that is a directory goes by that, and not by its `data`.
  const bool is_inner = path.filename() == "data" && stdfs::is_directory(files.name, error);
  return is_inner ? path.parent_path() : path;
}

bool IsOnFuse(const stdfs::path& directory) {
  struct statfs status {};
  return statfs(directory.c_str(), &status) == 0 && status.f_type == FUSE_SUPER_MAGIC;
}

// The top of the mount that a directory is in, or else nothing. Both are free of links.
stdfs::path MountOf(stdfs::path directory) {
  std::error_code error;
  for (; directory.has_relative_path() && IsOnFuse(directory);
       directory = directory.parent_path()) {
    if (stdfs::is_directory(directory / tree::kViewsName, error)) return directory;
  }
  return {};
}

// Where a mount has the bundle of this view, if it has one.
stdfs::path BundleInMount(const stdfs::path& view) {
  const stdfs::path top = MountOf(view.parent_path());
  if (top.empty()) return {};
  const stdfs::path name = exports::FormatNamed(exports::kBundle).file_name;
  const stdfs::path inner = view.lexically_relative(top);
  if (*inner.begin() != tree::kViewsName) return top / tree::kViewsName / inner / name;
  if (view.filename() == kPackedView) return view.parent_path() / name;
  if (view.filename() == "anonymous.data") return view.parent_path() / tree::kAnonymousName / name;
  return {};
}

// False if there is nothing at `path`.
Result<bool> TryBundle(const stdfs::path& path, perf::RecordingFiles& files) {
  files.bundle.Reset(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!files.bundle && errno == ENOENT) return false;
  if (!files.bundle) return FailErrno("cannot open the bundle {}", path.native());
  files.bundle_name = path;
  return true;
}

}  // namespace

Result<perf::RecordingFiles> OpenInput(const std::string& operand) {
  if (operand == "-") {
    if (isatty(STDIN_FILENO) != 0) {
      return Fail("stdin is a terminal: pipe `perf record -o -` into it, or name a file");
    }
    return perf::RecordingFiles::FromFd(UniqueFd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)), "stdin");
  }
  return perf::RecordingFiles::FromPath(
      IsUnpackedPack(operand) ? (stdfs::path(operand) / kPackedView).native() : operand);
}

bool IsInMount(const std::string& directory) {
  std::error_code error;
  return !MountOf(stdfs::canonical(directory, error)).empty();
}

Result<> FindBundle(const std::string& named, BundleSearch search, perf::RecordingFiles& files) {
  const stdfs::path real = RealPathOf(files);
  if (!named.empty()) {
    if (real.empty()) return Fail("with --symbols, the view must be a file and not a pipe");
    if (files.MayBePack())
      return Fail("{}: a pack has its own bundle: leave out --symbols", files.name);
    files.bundle_is_required = true;
    return TRY(TryBundle(named, files)) ? Result<>()
                                        : FailErrno("cannot open the bundle {}", named);
  }
  if (real.empty() || !files.parts.empty() || files.MayBePack()) return {};
  if (const stdfs::path mounted = BundleInMount(real); !mounted.empty()) {
    if (search == BundleSearch::kAlsoInMount) TRY(TryBundle(mounted, files));
    return {};
  }
  // A link to a view may have a link to the bundle beside it, or not.
  for (const stdfs::path& view : {files.name == "stdin" ? real : stdfs::path(files.name), real}) {
    if (TRY(TryBundle(view.parent_path() / perf::BundleName(view.filename().native()), files)))
      break;
    if (view.filename() == kPackedView &&
        TRY(TryBundle(view.parent_path() / exports::FormatNamed(exports::kBundle).file_name,
                      files)))
      break;
    const stdfs::path unpacked = view.parent_path() / profile::kBundleDirectory;
    std::error_code error;
    if (view.filename() == kPackedView && stdfs::exists(unpacked / profile::kManifestPath, error) &&
        TRY(TryBundle(unpacked, files))) {
      break;
    }
  }
  return {};
}

bool WarnOfUnusedSearch(const JobConfig& config, const perf::RecordingFiles& files) {
  if (config.symfs.empty() && config.buildid_dirs.empty() && !config.debuginfod) return false;
  if (!files.bundle && !files.MayBePack()) return false;
  Log(LogLevel::kWarning,
      "{}: its names come from its bundle alone, and not from --symfs, --buildid-dir or "
      "--debuginfod; those apply to a view without a bundle",
      files.name);
  return true;
}

std::optional<index::RecordingPlace> PlaceOfInput(const perf::RecordingFiles& files) {
  const stdfs::path path = RealPathOf(files);
  if (path.empty() || files.MayBePack()) return std::nullopt;
  // The index would take a view with any bundle but that beside it for another file.
  if (files.bundle && index::RecordingId::At(path) !=
                          index::RecordingId::Of(files).value_or(index::RecordingId())) {
    return std::nullopt;
  }
  return index::RecordingPlace{.path = path, .root = path.parent_path()};
}

}  // namespace unwindfs::cli
