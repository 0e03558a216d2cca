// Weighs the evidence that a file is the one that a recording mapped, when no build id in the
// mapping's own record settles it. All times are times of day.
//
//     start                first mapping                 end
//   ----|-----------------------|-------------------------|------------> now
//       the recording's file    known exactly only        perf reads the table's build ids from
//       is created              with `perf record -k`     whatever is at each path by then
#pragma once

#include <cstdint>
#include <optional>

#include "convert/binary/host.h"
#include "convert/binary/regular_file.h"
#include "convert/binary/search.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

class Provenance {
 public:
  // Borrows its arguments.
  Provenance(const process::MappedFile& file, const RecordingFacts& facts, const Host& host);

  // Whether this is the inode that was mapped, whatever it holds by now.
  bool IsSameInode(const FileStamp& stamp) const;
  // Whether this is the inode that was mapped, and holds what it held then.
  bool IsUnchanged(const FileStamp& stamp) const;
  // Whether this is the mapped inode, and its mtime says that it has not been written since. That
  // can be set back, so something else must account for a later ctime.
  bool IsAsWritten(const FileStamp& stamp) const;
  // The same for a file that a process still has mapped, and that has left its path, which moved
  // its ctime. A package's file may be older than its inode.
  bool IsUnchangedButMoved(const FileStamp& stamp) const;
  // Whether the mapped inode's only change since is a hard link into a directory born at that time.
  bool IsUnchangedButLinked(const FileStamp& stamp, int64_t directory_born_ns) const;
  // Whether this is the mapped inode, and has not changed since the recording's file was written.
  // That is enough for a file that was made along with it, by `perf inject --jit`. A pipe has no
  // such time.
  bool IsUnchangedSinceEnd(const FileStamp& stamp) const {
    return !facts_.is_pipe && IsSameInode(stamp) && stamp.changed_ns <= end_ns_;
  }
  // Whether this file took the place or changed the contents of the mapped one while perf was
  // recording. If so, and it has the table's build id, that id is not the mapped file's.
  bool IsReplacement(const FileStamp& stamp) const;
  bool IsDuringRecording(int64_t time_ns) const {
    return start_ns_ <= time_ns && time_ns <= end_ns_;
  }

  // Whether the kernel that runs now is the one that made the recording.
  bool IsSameBoot() const;

 private:
  bool MayBeSameHost() const;
  bool CanCompareGenerations(const FileStamp& stamp) const;
  bool IsUntouchedPackageFile(const FileStamp& stamp) const;

  const process::FileIdentity& identity_;
  const RecordingFacts& facts_;
  const Host& host_;
  int64_t start_ns_;
  int64_t end_ns_;
  // The file was first mapped no later than this; exactly then if `is_exact_`.
  int64_t mapped_by_ns_;
  bool is_exact_ = false;
  bool fits_host_clock_ = false;  // By this boot's clock, it was mapped during the recording.
};

}  // namespace unwindfs::binary
