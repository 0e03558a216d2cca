// perf has no record of a thread that never runs, nor of when a recording in which nothing runs
// ends. So that a hang shows, `record --wall` adds them, in the layout of the event for switches:
//
//   perf's header | for each blocked thread: SAMPLE, SWITCH out | perf's records | LOST_SAMPLES of
//   0
//
// Such a sample has kMiscSwitchOut, which none of the kernel's has.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/perfdata/metadata.h"
#include "fs/record/perf_options.h"
#include "fs/record/pipe_head.h"

namespace unwindfs::record {

class HangRecords {
 public:
  // Puts the records of blocked threads into `head`. Nothing if perf does not sample switches.
  static std::optional<HangRecords> Begin(const RecordOptions& options,
                                          const std::vector<uint32_t>& earlier_pids,
                                          PipeHead& head);

  // Says that the recording lasted until that time of MonotonicClockNs.
  Blob End(uint64_t time_ns) const;

 private:
  perf::Event event_;
};

}  // namespace unwindfs::record
