#include "index/recording_id.h"

#include <algorithm>

namespace unwindfs {

RecordingId RecordingId::FromStat(const struct stat& status) {
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .ctime_ns = status.st_ctim.tv_sec * int64_t{1'000'000'000} + status.st_ctim.tv_nsec,
          .owner = status.st_uid};
}

Result<RecordingId> RecordingId::Of(const RecordingFiles& files) {
  struct stat status {};
  if (fstat(files.main.get(), &status) != 0) return FailErrno("cannot stat the recording");
  RecordingId id = FromStat(status);
  for (const UniqueFd& fd : files.parts) {
    if (fstat(fd.get(), &status) != 0) return FailErrno("cannot stat the recording");
    const RecordingId part = FromStat(status);
    if (part.owner != id.owner) return Fail("the files of this recording have different owners");
    id.size += part.size;
    id.ctime_ns = std::max(id.ctime_ns, part.ctime_ns);
  }
  return id;
}

bool IsUnder(std::string_view path, std::string_view directory) {
  if (directory.ends_with('/')) directory.remove_suffix(1);
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

uint64_t InodeOfRoot(const RecordingPlace& place) {
  struct stat status {};
  return stat(place.root.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace unwindfs
