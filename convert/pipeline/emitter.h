// The last stage: sanitizes and writes each batch, and gathers what the index and the report need.
// It is called in order, by one thread at a time.
#pragma once

#include "convert/perfdata/losses.h"
#include "convert/perfdata/view_writer.h"
#include "convert/pipeline/batch.h"
#include "convert/pipeline/chain_finisher.h"
#include "convert/pipeline/chain_table.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/libraries.h"
#include "convert/profile/profile_id.h"
#include "convert/sanitize/sanitizer.h"

namespace unwindfs::pipeline {

class Emitter {
 public:
  Emitter(const perf::Metadata& recorded, const perf::TracingData& tracing,
          const ConvertOptions& options, const StitchPlan& plan, sanitize::VerdictLookup verdict_of,
          int output_fd);

  Result<> Begin() { return writer_.Begin(); }
  Result<> Emit(const Batch& batch);
  // Fills in all but the facts and the recording's size.
  Result<Conversion> Finish(const perf::ReadSummary& summary);

 private:
  Result<> EmitSample(const perf::Record& record, const Batch& batch, size_t index);
  void TakeChain(const perf::Record& record, const Batch& batch, size_t index);
  void TakeAnchor(const SampleWork& work, std::span<const RuntimeAddr> frames);
  void List(std::optional<perf::BuildIdEntry> entry);

  const perf::Metadata& recorded_;
  const ConvertOptions& options_;
  const StitchPlan& plan_;
  sanitize::Sanitizer sanitizer_;
  perf::ViewWriter writer_;
  Libraries libraries_;
  ChainTable chains_;
  std::vector<RuntimeAddr> unmarked_;
  Digest digest_;
  uint64_t last_record_ns_ = 0;
  perf::LossCounter losses_;
  profile::IdMaker id_{sanitizer_.view(), options_.view.policy};
  profile::Report report_;
  ChainFinisher finisher_{recorded_, options_.view, plan_,  sanitizer_,
                          writer_,   libraries_,    report_};
};

}  // namespace unwindfs::pipeline
