#include "fs/cli/input.h"

#include <fcntl.h>

#include <filesystem>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/export/formats.h"
#include "convert/perfdata/bundle_name.h"
#include "convert/profile/bundle_files.h"
#include "fs/cli/input_list.h"

namespace unwindfs::cli {
namespace {

namespace stdfs = std::filesystem;

// Empty for a pipe, or a file that has no name.
stdfs::path RealPathOf(const perf::RecordingFiles& files) {
  std::error_code error;
  const stdfs::path path = stdfs::canonical(PathOfDescriptor(files.main.get()), error);
  // A recording that is a directory goes by that, and not by its `data`.
  const bool is_inner = path.filename() == "data" && stdfs::is_directory(files.name, error);
  return is_inner ? path.parent_path() : path;
}

// False if there is nothing at `path`.
Result<bool> TryBundle(const stdfs::path& path, perf::RecordingFiles& files) {
  files.bundle.Reset(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!files.bundle && errno == ENOENT) return false;
  if (!files.bundle) return FailErrno("cannot open the bundle {}", path.native());
  files.bundle_name = path;
  return true;
}

// The second and third are as in a mount's .views/ and in a pack that was unpacked.
Result<> FindBundle(const stdfs::path& real, perf::RecordingFiles& files) {
  // A link to a view may have a link to the bundle beside it, or not.
  for (const stdfs::path& view : {files.name == "stdin" ? real : stdfs::path(files.name), real}) {
    const stdfs::path directory = view.parent_path();
    if (TRY(TryBundle(directory / perf::BundleName(view.filename().native()), files))) break;
    if (view.filename() != "perf.data") continue;
    const stdfs::path unpacked = directory / profile::kBundleDirectory;
    std::error_code error;
    if (TRY(TryBundle(directory / exports::FormatNamed(exports::kBundle).file_name, files)) ||
        (stdfs::exists(unpacked / profile::kManifestPath, error) &&
         TRY(TryBundle(unpacked, files)))) {
      break;
    }
  }
  return {};
}

}  // namespace

Result<perf::RecordingFiles> OpenInput(const std::string& operand, const std::string& bundle) {
  if (operand == "-" && isatty(STDIN_FILENO) != 0) {
    return Fail("stdin is a terminal: pipe `perf record -o -` into it, or name a file");
  }
  perf::RecordingFiles files =
      TRY(operand == "-" ? perf::RecordingFiles::FromFd(Duplicate(STDIN_FILENO), "stdin")
                         : perf::RecordingFiles::FromPath(operand));
  const stdfs::path real = RealPathOf(files);
  if (bundle.empty()) {
    // A mount would make the bundle only to have it ignored.
    if (!real.empty() && files.parts.empty() && !files.MayBePack() &&
        !MountOf(real.parent_path())) {
      TRY(FindBundle(real, files));
    }
    return files;
  }
  if (real.empty()) return Fail("with --symbols, the view must be a file and not a pipe");
  if (files.MayBePack())
    return Fail("{}: a pack has its own names: leave out --symbols", files.name);
  files.bundle_is_required = true;
  if (!TRY(TryBundle(bundle, files))) return FailErrno("cannot open the bundle {}", bundle);
  return files;
}

void WarnOfUnusedSearch(const Config& config, const std::string& name) {
  const JobConfig& job = config.job;
  if (job.symfs.empty() && job.buildid_dirs.empty() && !job.debuginfod) return;
  if (config.view.names != sanitize::NamesMode::kOn) return;
  Log(LogLevel::kWarning,
      "{}: it has its own names; --symfs, --buildid-dir and --debuginfod add to those only with "
      "--names=add",
      name);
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

Result<std::unique_ptr<index::Cache>> OpenOptionalCache(const Config& config) {
  if (config.cache_dir.empty()) return nullptr;
  return index::Cache::Open(config.cache_dir, config.cache_bytes);
}

void MaintainOptionalCache(const Config& config, index::Cache* cache) {
  if (cache == nullptr) return;
  if (const Result<> kept = cache->Maintain(); !kept) {
    Log(LogLevel::kWarning, "cache {}: {}", config.cache_dir, kept.error().message);
  }
}

}  // namespace unwindfs::cli
