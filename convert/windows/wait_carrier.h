// Carries each thread's state over the edge between two windows, so that each has its part of a
// wait and of a run. Nothing is written for a recording without switch records.
//
//   ...thread runs: SWITCH out | SWITCH in...
//   ...thread waits            | its last switch's sample, with a period of 0, SWITCH out...
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sample.h"
#include "convert/windows/census.h"

namespace unwindfs::windows {

class WaitCarrier {
 public:
  explicit WaitCarrier(const perf::Metadata& metadata);

  // `written` is the sample's record, as the window has it.
  void FollowSample(uint16_t event, const perf::Sample& sample, Bytes written);
  Result<> Follow(const perf::Record& record);
  void ForgetEnded(const Census& census);

  void EndWindow(uint64_t time_ns, const Census& census, ByteWriter& out);
  void BeginWindow(uint64_t time_ns, Census& census, ByteWriter& out) const;

 private:
  struct Thread {
    perf::SampleId id;
    uint16_t switch_misc = 0;  // Of its last switch record.
    // Of the switch at which it left, or is leaving, its CPU.
    Blob sample;
    uint16_t sample_event = 0;
    uint64_t cgroup = 0;
  };

  void WriteSample(const Thread& thread, uint64_t time_ns, ByteWriter& out) const;
  void WriteSwitch(const Thread& thread, uint16_t misc, uint64_t time_ns, ByteWriter& out) const;

  const perf::Metadata& metadata_;
  std::vector<bool> samples_switches_;  // By event.
  std::optional<size_t> switch_event_;
  absl::flat_hash_map<uint32_t, Thread> threads_;  // By tid.
};

}  // namespace unwindfs::windows
