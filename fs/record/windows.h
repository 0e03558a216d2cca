// `record --every`: reads perf's pipe to its end, and has each window written as it closes.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "convert/base/result.h"
#include "fs/record/window_job.h"

namespace unwindfs::record {

struct WindowCounts {
  uint64_t written = 0;
  uint64_t lost = 0;
};

// A hash that is the same for every recording of this boot, and never 0.
uint64_t HashOfThisBoot();

// `is_asked_to_cut` is true once for each request to close the open window. A window that cannot be
// written is logged and counted; the error is for a recording that cannot be read.
Result<WindowCounts> WriteWindows(int recording_fd, std::chrono::seconds length,
                                  const WindowContext& context,
                                  const std::function<bool()>& is_asked_to_cut);

}  // namespace unwindfs::record
