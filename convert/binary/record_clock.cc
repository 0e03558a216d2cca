#include "convert/binary/record_clock.h"

#include <algorithm>

namespace unwindfs::binary {
namespace {

int64_t AsSignedTime(uint64_t time_ns) { return std::min<uint64_t>(time_ns, INT64_MAX); }

// perf's default clock is not one that NTP steers.
int64_t DriftAt(int64_t time_ns) { return 2'000'000'000 + time_ns / 1000; }

}  // namespace

int64_t SaturatingSum(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(left, right, &sum)) return sum;
  return right > 0 ? INT64_MAX : INT64_MIN;
}

// A copy that kept its mtime was created after it was last modified.
int64_t RecordClock::start_ns() const {
  return std::min(facts_.created_ns.value_or(INT64_MAX), facts_.modified_ns);
}

int64_t RecordClock::Earliest(uint64_t time_ns) const {
  const int64_t time = AsSignedTime(time_ns);
  if (facts_.wall_offset_ns) return SaturatingSum(time, *facts_.wall_offset_ns);
  const int64_t last = std::max(time, AsSignedTime(facts_.last_sample_time_ns));
  const int64_t by_file = std::min(start_ns(), SaturatingSum(facts_.modified_ns, time - last));
  // Time spent suspended only adds to this.
  const int64_t by_host = SaturatingSum(host_.booted_ns, time);
  return SaturatingSum(std::min(by_file, by_host), -DriftAt(time));
}

int64_t RecordClock::Latest(uint64_t time_ns) const {
  const int64_t time = AsSignedTime(time_ns);
  if (facts_.wall_offset_ns) return SaturatingSum(time, *facts_.wall_offset_ns);
  const int64_t last = std::max(time, AsSignedTime(facts_.last_sample_time_ns));
  const int64_t by_file = SaturatingSum(end_ns(), time - last);
  // This bound holds even when the recording has been copied or piped, and has lost its own times.
  if (facts_.hostname != host_.hostname || facts_.os_release != host_.os_release) return by_file;
  return std::min(by_file, SaturatingSum(SaturatingSum(time, host_.wall_offset_ns), DriftAt(time)));
}

bool RecordClock::FitsHostClock(uint64_t time_ns) const {
  const int64_t time = AsSignedTime(time_ns);
  const int64_t by_host = SaturatingSum(time, host_.wall_offset_ns);
  return SaturatingSum(by_host, DriftAt(time)) >= start_ns() &&
         SaturatingSum(by_host, -DriftAt(time)) <= facts_.modified_ns;
}

}  // namespace unwindfs::binary
