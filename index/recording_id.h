// Tells one recording from another, and from its own earlier contents, without reading it.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::index {

struct RecordingId {
  uint64_t device = 0;  // Of `data`, for a directory.
  uint64_t inode = 0;
  uint64_t size = 0;     // The sum over a directory's files, or over a view and its bundle.
  int64_t ctime_ns = 0;  // The latest of them. Unlike mtime, no user can set it.
  uid_t owner = 0;       // Binaries are read with this user's rights.

  // For a recording that is one regular file.
  static RecordingId FromStat(const struct stat& status);
  // For any recording but a pipe. Refuses a directory whose files have different owners.
  static Result<RecordingId> Of(const perf::RecordingFiles& files);
  // Of whatever is at `path`, which is neither opened nor followed. Fails with errno set.
  static std::optional<RecordingId> At(const std::string& path);

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a 0 in the generated comparison.
  auto operator<=>(const RecordingId&) const = default;
};

// Timestamps come from a clock that ticks every few milliseconds, or every second on some
// filesystems. Once that clock has passed the ctime, any further write is sure to change it.
void WaitForClockToPass(int64_t ctime_ns);

// Where a recording was last seen, for listing it and for noticing that it has been deleted.
struct RecordingPlace {
  std::string path;  // Absolute.
  std::string root;  // The directory under which it is looked for if it moves: SOURCE.
};

// Unlike a change of device, this also shows a bind mount.
bool IsMountPoint(const std::string& path);

// A directory above a recording. While it is the directory that it was, and only then, the
// recording's absence means that it was deleted.
struct RecordingRoot {
  std::string path;
  uint64_t stamp = 0;

  // The place's root, or else the deepest mount point between that and the recording.
  static RecordingRoot Of(const RecordingPlace& place);
  // Of its inode and its filesystem's id, as another disk may come with the same device and inode
  // numbers. 0 if it cannot be reached.
  static uint64_t StampAt(const std::string& path);
};

// A hash of a recording's bytes. It is stored, so it may not change.
// Covers the size of each file and a few pieces of it, so it is quick at any size, and only says
// which stored callchains are worth trying. The main file is taken to end at `max_size`. Its header
// is left out, so a finished recording still has the fingerprint of each snapshot at that size.
Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size);

}  // namespace unwindfs::index
