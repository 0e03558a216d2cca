#include "index/recording_id.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <thread>

#include "convert/base/clock.h"
#include "convert/base/file_io.h"
#include "convert/perfdata/bundle_name.h"
#include "convert/perfdata/format.h"
#include "index/checksum.h"

namespace unwindfs::index {
namespace {

void AddPart(const struct stat& status, RecordingId& id) {
  const RecordingId part = RecordingId::FromStat(status);
  id.size += part.size;
  id.ctime_ns = std::max(id.ctime_ns, part.ctime_ns);
}

}  // namespace

RecordingId RecordingId::FromStat(const struct stat& status) {
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .ctime_ns = status.st_ctim.tv_sec * int64_t{1'000'000'000} + status.st_ctim.tv_nsec,
          .owner = status.st_uid};
}

Result<RecordingId> RecordingId::Of(const perf::RecordingFiles& files) {
  RecordingId id = FromStat(TRY(StatusOfFile(files.main.get())));
  // They were opened with this process's rights, and will be read on behalf of the owner.
  const auto stat_as_owners = [&id](const UniqueFd& fd) -> Result<struct stat> {
    const struct stat status = TRY(StatusOfFile(fd.get()));
    if (status.st_uid != id.owner) return Fail("the files of this recording have different owners");
    return status;
  };
  if (files.kallsyms) TRY(stat_as_owners(files.kallsyms));
  if (files.bundle) AddPart(TRY(StatusOfFile(files.bundle.get())), id);
  for (const UniqueFd& fd : files.parts) AddPart(TRY(stat_as_owners(fd)), id);
  id.owner = files.owner.value_or(id.owner);
  return id;
}

std::optional<RecordingId> RecordingId::At(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  if (!S_ISDIR(status.st_mode)) {
    RecordingId id = FromStat(status);
    const size_t name = path.rfind('/') + 1;
    const std::string bundle = path.substr(0, name) + perf::BundleName(path.substr(name));
    if (lstat(bundle.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_uid == id.owner) {
      AddPart(status, id);
    }
    return id;
  }
  if (lstat((path + "/data").c_str(), &status) != 0) return std::nullopt;
  RecordingId id = FromStat(status);
  for (size_t part = 0; lstat(fmt::format("{}/data.{}", path, part).c_str(), &status) == 0;
       ++part) {
    AddPart(status, id);
  }
  return id;
}

void WaitForClockToPass(int64_t ctime_ns) {
  constexpr int64_t kSecondNs = 1'000'000'000;
  const int64_t until_ns = ctime_ns % kSecondNs == 0 ? ctime_ns + kSecondNs : ctime_ns;
  while (true) {
    const int64_t left_ns = until_ns - static_cast<int64_t>(ReadClockNs(CLOCK_REALTIME_COARSE));
    if (left_ns < 0 || left_ns > 2 * kSecondNs) return;  // Further off, it is another's clock.
    std::this_thread::sleep_for(std::chrono::nanoseconds(left_ns) + std::chrono::microseconds(500));
  }
}

bool IsMountPoint(const std::string& path) {
  struct statx status {};
  return statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

RecordingRoot RecordingRoot::Of(const RecordingPlace& place) {
  for (std::string path = place.path; path.size() > place.root.size();
       path.resize(std::min(path.rfind('/'), path.size() - 1))) {
    if (IsMountPoint(path)) return {.path = path, .stamp = StampAt(path)};
  }
  return {.path = place.root, .stamp = StampAt(place.root)};
}

uint64_t RecordingRoot::StampAt(const std::string& path) {
  struct stat status {};
  struct statvfs filesystem {};
  if (stat(path.c_str(), &status) != 0 || statvfs(path.c_str(), &filesystem) != 0) return 0;
  const std::array<uint64_t, 2> words = {status.st_ino, filesystem.f_fsid};
  return Checksum(BytesOf<uint64_t>(words));
}

Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size) {
  constexpr uint64_t kSampledBytes = 16 << 10;
  constexpr uint64_t kGaps = 3;
  uint64_t fingerprint = 0;
  for (size_t part = 0; part <= files.parts.size(); ++part) {
    const int fd = (part == 0 ? files.main : files.parts[part - 1]).get();
    const uint64_t size = std::min(TRY(SizeOfFile(fd)), max_size);
    const uint64_t begin = std::min<uint64_t>(size, perf::kFileHeaderSize);
    Blob piece(std::min(size - begin, kSampledBytes));
    for (uint64_t i = 0; i <= kGaps; ++i) {
      TRY(ReadFullAt(fd, piece, begin + (size - begin - piece.size()) * i / kGaps));
      fingerprint = Checksum(piece, fingerprint + size);
    }
  }
  return fingerprint;
}

}  // namespace unwindfs::index
