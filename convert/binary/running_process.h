// What /proc tells of a process that runs now. Its pid may have been another's in the recording.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/unique_fd.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

struct RunningProcess {
  uint32_t own_pid = 0;     // In its own pid namespace.
  std::vector<uid_t> uids;  // Real, effective, saved and for file access.
  int64_t started_after_boot_ns = 0;
};

std::optional<RunningProcess> FindRunningProcess(uint32_t pid);

// A path that leads to a process's root directory, for as long as this object lives.
class ProcessRoot {
 public:
  ProcessRoot(const BinarySearch& search, uint32_t pid);
  const std::string& path() const { return path_; }

 private:
  UniqueFd fd_;
  std::string path_;
};

// Opens the root directory with O_PATH, unless the process is not `owner`'s. All are root's.
UniqueFd OpenOwnersProcessRoot(uint32_t pid, uid_t owner);

// The directory /proc/PID, on the same condition.
UniqueFd OpenOwnersProcess(uint32_t pid, uid_t owner);

}  // namespace unwindfs::binary
