#include "fs/upkeep/finished.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>

#include "convert/base/file_io.h"

namespace unwindfs::upkeep {
namespace {

enum class Writers { kNone, kUnknown, kSome };  // From best to worst.

// The kernel refuses a read lease on a file that is open for writing. Asking takes ownership of the
// file or CAP_LEASE.
Writers WritersOf(int fd) {
  if (IsOnSharedFilesystem(fd)) return Writers::kUnknown;
  // A writer that arrives while the lease is held raises a signal. This one is ignored by default.
  if (fcntl(fd, F_SETSIG, SIGURG) != 0) return Writers::kUnknown;
  if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0) {
    return errno == EAGAIN ? Writers::kSome : Writers::kUnknown;
  }
  fcntl(fd, F_SETLEASE, F_UNLCK);
  return Writers::kNone;
}

// perf fills in the size of the data section last. A pipe-mode header has none.
bool HeaderIsFinal(int fd) {
  constexpr size_t kHeaderSizeAt = 8;
  constexpr size_t kDataSizeAt = 48;
  constexpr uint64_t kPipeHeaderSize = 16;
  std::array<uint8_t, kDataSizeAt + 8> header{};
  return ReadFullAt(fd, header, 0) == header.size() &&
         Load<uint64_t>(&header[kHeaderSizeAt]) != kPipeHeaderSize &&
         Load<uint64_t>(&header[kDataSizeAt]) != 0;
}

}  // namespace

bool IsFinished(const perf::RecordingFiles& files, const index::RecordingId& id, bool was_closed) {
  using std::chrono::seconds;
  Writers writers = WritersOf(files.main.get());
  for (const UniqueFd& part : files.parts) writers = std::max(writers, WritersOf(part.get()));
  if (writers == Writers::kSome) return false;

  // Either way from now, so that a clock that is set back holds nothing up.
  const auto quiet = std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() -
                                      std::chrono::nanoseconds(id.ctime_ns));
  // A directory is copied one file after another, with no writer in between.
  if (!files.parts.empty() && quiet < seconds(1)) return false;
  if (writers == Writers::kNone || was_closed) return true;
  return quiet >= (HeaderIsFinal(files.main.get()) ? seconds(2) : seconds(600));
}

bool IsOnSharedFilesystem(int fd) {
  constexpr uint32_t kLustre = 0x0bd00bd0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kGfs2 = 0x01161970;
  constexpr auto kShared = std::to_array<uint32_t>(
      {NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, SMB2_SUPER_MAGIC, CIFS_SUPER_MAGIC, CEPH_SUPER_MAGIC,
       FUSE_SUPER_MAGIC, V9FS_MAGIC, AFS_FS_MAGIC, OCFS2_SUPER_MAGIC, kLustre, kGpfs, kGfs2});
  struct statfs facts {};
  if (fstatfs(fd, &facts) != 0) return true;
  return std::find(kShared.begin(), kShared.end(), static_cast<uint32_t>(facts.f_type)) !=
         kShared.end();
}

}  // namespace unwindfs::upkeep
