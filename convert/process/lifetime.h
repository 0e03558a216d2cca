// When a process ran, as far as its recording shows. Times are those of the records.
#pragma once

#include <cstdint>

namespace unwindfs::process {

struct Lifetime {
  uint64_t started_ns = 0;  // Its fork or last exec. 0 if it ran before the recording began.
  uint64_t exited_ns = 0;   // 0 if it outlasted the recording.
};

}  // namespace unwindfs::process
