#include "convert/perfdata/recording_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "convert/base/file_io.h"
#include "convert/perfdata/bundle_name.h"
#include "convert/perfdata/format.h"
#include "convert/perfdata/limits.h"

namespace unwindfs::perf {
namespace {

mode_t FileTypeAt(int directory, const std::string& name) {
  struct stat status {};
  if (fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0) return 0;
  return status.st_mode & S_IFMT;
}

// Looks before it opens, since merely opening a device can have effects.
UniqueFd OpenRegularAt(int directory, const std::string& name) {
  errno = EINVAL;
  if (FileTypeAt(directory, name) != S_IFREG) return {};
  UniqueFd fd(
      openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (fd && FileTypeAt(fd.get(), "") != S_IFREG) fd.Reset();
  return fd;
}

// The first bytes of a file, and zeros for those that it lacks.
Blob FirstBytes(int fd) {
  Blob bytes(kFileHeaderSize);
  if (!ReadFullAt(fd, bytes, 0)) bytes.assign(kFileHeaderSize, 0);
  return bytes;
}

bool HasPerfMagic(Bytes header) {
  const std::string_view magic = AsText(header.first(8));
  return magic == kPerfMagic || magic == kSwappedPerfMagic || magic == kOldPerfMagic;
}

bool HasDirectoryFeature(Bytes header) {
  constexpr size_t kFeatureBitsOffset = 72;
  return Load<uint64_t>(&header[8]) == kFileHeaderSize &&
         (Load<uint64_t>(&header[kFeatureBitsOffset]) >> static_cast<int>(Feature::kDirFormat) &
          1) != 0;
}

Result<> OpenDirectory(int directory, RecordingFiles& files) {
  files.main = OpenRegularAt(directory, "data");
  if (!files.main) return FailErrno("{} is a directory, and its `data` cannot be read", files.name);
  while (true) {
    const std::string name = fmt::format("data.{}", files.parts.size());
    if (FileTypeAt(directory, name) == 0) break;
    files.parts.push_back(OpenRegularAt(directory, name));
    if (!files.parts.back()) return FailErrno("cannot open {}/{}", files.name, name);
    if (auto within = kPartLimit.Check(files.parts.size()); !within) {
      return InContext(files.name, within.error());
    }
  }
  const UniqueFd kcore(
      openat(directory, "kcore_dir", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (kcore) files.kallsyms = OpenRegularAt(kcore.get(), "kallsyms");
  return {};
}

}  // namespace

Result<RecordingFiles> RecordingFiles::FromFd(UniqueFd fd, std::string name) {
  RecordingFiles files;
  files.name = std::move(name);
  if (FileTypeAt(fd.get(), "") == S_IFDIR) {
    TRY(OpenDirectory(fd.get(), files));
  } else {
    files.main = std::move(fd);
  }
  return files;
}

Result<RecordingFiles> RecordingFiles::FromPath(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!fd) return FailErrno("cannot open {}", path);
  return FromFd(std::move(fd), path);
}

bool RecordingFiles::MayBePack() const {
  constexpr size_t kTarMagicOffset = 257;
  Blob start(kTarMagicOffset + 5);
  if (FileTypeAt(main.get(), "") != S_IFREG || !ReadFullAt(main.get(), start, 0)) return false;
  return !HasPerfMagic(start) &&
         (AsText(start).starts_with("\x28\xb5\x2f\xfd") || AsText(start).ends_with("ustar"));
}

void RecordingFiles::AttachBundleAt(int directory, std::string_view main_name) {
  const std::string beside = BundleName(main_name);
  UniqueFd fd = OpenRegularAt(directory, beside);
  struct stat own {};
  struct stat other {};
  if (!fd || fstat(main.get(), &own) != 0 || fstat(fd.get(), &other) != 0 ||
      own.st_uid != other.st_uid) {
    return;
  }
  bundle = std::move(fd);
  bundle_name = beside;
}

bool IsRecording(int fd) {
  const mode_t type = FileTypeAt(fd, "");
  if (type == S_IFREG) return HasPerfMagic(FirstBytes(fd));
  if (type != S_IFDIR) return false;
  // An ordinary directory may hold an ordinary recording that happens to be called `data`.
  const UniqueFd data = OpenRegularAt(fd, "data");
  if (!data) return false;
  const Blob header = FirstBytes(data.get());
  return HasPerfMagic(header) &&
         (HasDirectoryFeature(header) || FileTypeAt(fd, "kcore_dir") == S_IFDIR);
}

}  // namespace unwindfs::perf
