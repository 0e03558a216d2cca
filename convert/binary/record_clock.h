// Tells the time of day at which a record was made. Only `perf record -k` says so exactly.
// Otherwise there are two witnesses, and each can only be late: the recording's file, which may be
// a copy, and this machine's clock, which does not count the time before a suspend or a reboot.
#pragma once

#include <cstdint>

#include "convert/binary/host.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

int64_t SaturatingSum(int64_t left, int64_t right);

class RecordClock {
 public:
  // Borrows its arguments.
  RecordClock(const RecordingFacts& facts, const Host& host) : facts_(facts), host_(host) {}

  // By the recording's file.
  int64_t start_ns() const;
  int64_t end_ns() const { return facts_.is_pipe ? INT64_MAX : facts_.modified_ns; }

  bool is_exact() const { return facts_.wall_offset_ns.has_value(); }
  // The bounds on a record's time. Time 0 is when the machine that recorded was booted.
  int64_t Earliest(uint64_t time_ns) const;
  int64_t Latest(uint64_t time_ns) const;
  // Whether, by this boot's clock, that time is within the recording.
  bool FitsHostClock(uint64_t time_ns) const;

 private:
  const RecordingFacts& facts_;
  const Host& host_;
};

}  // namespace unwindfs::binary
