// The machine that converts, which may or may not be the one that recorded.
#pragma once

#include <cstdint>
#include <string>

#include "convert/base/build_id.h"
#include "convert/base/bytes.h"

namespace unwindfs::binary {

struct Host {
  std::string arch;  // These three as uname gives them, like the features of a recording.
  std::string hostname;
  std::string os_release;
  int64_t booted_ns = 0;  // A time of day.
  // Add this to a reading of perf's default clock to get the time of day, roughly. It errs on the
  // late side for a reading from before a suspend or a reboot.
  int64_t wall_offset_ns = 0;

  static Host Current();
};

// The image of the vdso that the kernel gave this process. Empty if it gave none.
Blob OwnVdso();

// From a file of ELF notes, as sysfs has for the kernel and each module. Empty if there is none.
BuildId BuildIdInNotes(const std::string& path);
BuildId RunningKernelBuildId();

}  // namespace unwindfs::binary
