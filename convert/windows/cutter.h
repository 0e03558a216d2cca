// Cuts one long recording into windows, each of which is a recording in pipe mode that is whole by
// itself. Every record goes to exactly one of them.
//
//   perf's header | the clock | the kernel | edge | waits that go on | records... | edge
//
// An edge is a LOST_SAMPLES of 0, which says that the recording covers its time. The cutter opens
// no file, and copies a stack without looking at it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/perfdata/recording.h"
#include "convert/pipeline/held_command.h"
#include "convert/windows/census.h"
#include "convert/windows/wait_carrier.h"

namespace unwindfs::windows {

// Times are times of day.
struct WindowSink {
  std::function<void(int64_t from_ns)> begin;
  std::function<void(Bytes)> write;
  std::function<void(int64_t last_sample_ns)> end;  // Or the window's end, if it has no sample.
};

// Fails if windows of such a recording would not be right.
Result<> CheckCanBeCut(const perf::Metadata& metadata);

// Its times are on the records' clock.
class Cutter {
 public:
  // Borrows `metadata` and `header`. Windows end where the time of day, as `clock` gives it, is a
  // multiple of `length_ns`.
  Cutter(const perf::Metadata& metadata, Bytes header, perf::ClockData clock, uint64_t length_ns,
         Machine machine, WindowSink sink);

  // Records come in time order. One that comes too late for its window goes to the open one.
  Result<> Add(perf::RecordBatch& batch);
  // No record is still to come from before that time.
  void AdvanceTo(uint64_t time_ns);
  // Has the open window end by that time. From then on the time of day is `step_ns` later.
  void CutAt(uint64_t time_ns, int64_t step_ns = 0);
  void Finish();

 private:
  Result<> AddSample(const perf::Record& record, const perf::Attr& attr);
  int64_t TimeOfDay(uint64_t time_ns) const;
  void BeginWindow(uint64_t time_ns);
  void EndWindow(uint64_t time_ns);
  void WriteEdge(uint64_t time_ns);
  void Flush();

  const perf::Metadata& metadata_;
  const Bytes header_;
  perf::ClockData clock_;
  const uint64_t length_ns_;
  const WindowSink sink_;
  pipeline::HeldCommand held_command_;
  Census census_;
  WaitCarrier waits_;
  ByteWriter out_;
  std::optional<uint64_t> from_ns_;  // Of the open window. There is none until a time is known.
  uint64_t to_ns_ = 0;
  uint64_t latest_ns_ = 0;
  uint64_t forgotten_ns_ = 0;    // When ended tasks last were.
  uint64_t last_sample_ns_ = 0;  // Of the open window, as is the next.
  uint64_t kept_bytes_ = 0;      // Of records, less their stacks.
  std::optional<uint64_t> cut_ns_;
  int64_t step_ns_ = 0;
};

}  // namespace unwindfs::windows
