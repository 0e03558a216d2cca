// The samples of `perf record --off-cpu`, whose period is the time for which a task was blocked.
//
// perf sums short waits by stack, and writes the sums as samples when it stops. Those have dummy
// times, so that they sort last. From perf 6.16 the event samples RAW, and every sample's real
// fields are in its payload (perf's __set_offcpu_sample):
//
//   u32 pid | u32 tid | u64 period | u64 count | USER marker and frames... | u64 cgroup
#pragma once

#include <cstdint>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sample.h"

namespace unwindfs::perf {

// OFF_CPU_TIMESTAMP and up. It also holds for UINT64_MAX, perf's word for "no time".
constexpr bool IsDummyTime(uint64_t time_ns) { return time_ns >= ~uint64_t{0} << 32; }

bool IsOffCpuEvent(const Event& event);
bool HasOffCpuPayload(const Event& event);

// These two are for an event with such payloads.
// Moves the payload's fields into the sample's own.
Result<> LiftOffCpuPayload(const Record& record, Sample& sample);
// Describes the samples once that has been done.
Attr LiftedOffCpuAttr(Attr attr);

}  // namespace unwindfs::perf
