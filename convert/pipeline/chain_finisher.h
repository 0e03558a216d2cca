// The part of the last stage that decides how each chain ends, and counts that. A sample whose
// chain may yet be continued is held back, already sanitized, with the records that follow it:
//
//   in the view ... | cut sample, records | cut sample, records | <- out()
//
// It is called in order, by one thread at a time.
#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "convert/base/byte_queue.h"
#include "convert/perfdata/view_writer.h"
#include "convert/pipeline/batch.h"
#include "convert/pipeline/libraries.h"
#include "convert/pipeline/stitch_plan.h"
#include "convert/profile/report.h"
#include "convert/sanitize/sanitizer.h"
#include "convert/unwind/stitcher.h"

namespace unwindfs::pipeline {

class ChainFinisher {
 public:
  ChainFinisher(const perf::Metadata& recorded, const sanitize::ViewOptions& options,
                const StitchPlan& plan, sanitize::Sanitizer& sanitizer, perf::ViewWriter& writer,
                Libraries& libraries, profile::Report& report);

  // Where the view's next record is to be written.
  ByteWriter& out() { return held_.empty() ? writer_.records() : held_.back(); }

  // For a sample with a stack, just before it is written and counted, or for an anchor.
  void AddChain(const perf::Record& record, const Batch& batch, const SampleWork& work,
                std::span<const RuntimeAddr> frames, std::span<const uint16_t> slots);
  // After every record. Passes on to the writer what need wait no longer.
  Result<> EndRecord(const perf::Record& record);
  Result<> Finish(unsigned threads);

 private:
  struct ChainEnd {
    uint64_t ordinal = 0;  // Of its sample in the view.
    uint16_t event = 0;
    Stop stop = Stop::kReachedRoot;
    const process::MappedFile* last_file = nullptr;
    bool has_short_copy = false;  // The kernel met a page that it could not read.
  };

  Result<> TakeTheRest(unsigned threads);
  Result<> Take(const unwind::Continuation& continuation);
  Result<> Release(ChainEnd end, Bytes records, const unwind::Continuation& continuation);
  void Count(const ChainEnd& end);

  const perf::Metadata& recorded_;
  const StitchPlan& plan_;
  const bool has_user_frames_;
  sanitize::Sanitizer& sanitizer_;
  perf::ViewWriter& writer_;
  Libraries& libraries_;
  profile::Report& report_;
  unwind::Stitcher stitcher_;
  unwind::Continuation continuation_;
  // For each chain that waits in the stitcher: its end, and its sample with the records after it.
  std::deque<ChainEnd> held_ends_;
  ByteQueue held_;
  std::deque<uint32_t> forecast_weights_;  // In their place, for a forecast.
};

}  // namespace unwindfs::pipeline
