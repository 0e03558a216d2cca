#include "convert/pipeline/chain_finisher.h"

#include <algorithm>
#include <utility>

#include "convert/perfdata/sideband.h"

namespace unwindfs::pipeline {
namespace {

void CountGain(const unwind::Continuation& continuation, uint64_t weight,
               profile::StitchReport& gain) {
  if (continuation.frames.empty()) return;
  gain.samples += weight;
  gain.frames += weight * continuation.frames.size();
  if (continuation.stop == Stop::kReachedRoot) gain.roots += weight;
}

}  // namespace

ChainFinisher::ChainFinisher(const perf::Metadata& recorded, const sanitize::ViewOptions& options,
                             const StitchPlan& plan, sanitize::Sanitizer& sanitizer,
                             perf::ViewWriter& writer, Libraries& libraries,
                             profile::Report& report)
    : recorded_(recorded),
      plan_(plan),
      has_user_frames_(options.callchains != sanitize::CallchainFilter::kKernel),
      sanitizer_(sanitizer),
      writer_(writer),
      libraries_(libraries),
      report_(report) {
  report_.stitch = options.stitch;
}

void ChainFinisher::AddChain(const perf::Record& record, const Batch& batch, const SampleWork& work,
                             std::span<const RuntimeAddr> frames, std::span<const uint16_t> slots) {
  const bool is_anchor = plan_.IsAnchor(record.event);
  bool waits = false;
  if (!slots.empty() && work.sample.tid != perf::kNoPid) {
    waits = stitcher_.Add(
        {.pid = work.sample.pid,
         .tid = work.sample.tid,
         .frames = frames.last(slots.size()),
         .slots = slots,
         .stack_pointer = work.stack_pointer,
         .copy_bytes = static_cast<uint32_t>(work.sample.stack.size()),
         .stop = work.stop,
         .is_anchor = is_anchor},
        *std::ranges::find(batch.snapshots, work.spaces.user, &process::Snapshot::get));
  }
  if (is_anchor) {
    ++report_.anchors;
    return;
  }
  // What is held is counted as it was recorded, so that every policy gives the same chains.
  if (plan_.changes_view()) {
    stitcher_.Advance(record.size - work.sample.stack_area.size() + frames.size_bytes());
  }
  const ChainEnd end{report_.samples, record.event, work.stop, work.last_file};
  if (waits && !plan_.is_forecast()) {
    held_.push_back({.end = end});
    return;
  }
  if (waits) forecast_weights_.push_back(plan_.Weight(record));
  Count(end);
}

Result<> ChainFinisher::EndRecord(const perf::Record& record) {
  const perf::Attr& attr = recorded_.events[record.event].attr;
  const bool is_sample = record.type == perf::RecordType::kSample;
  if (!is_sample) stitcher_.Apply(TRY(perf::ParseSideband(record, attr)));
  const bool has_chain = is_sample && attr.Samples(perf::kSampleStackUser);
  if (plan_.changes_view() && !has_chain && perf::IsKernelRecord(record.type)) {
    stitcher_.Advance(record.size);
  }
  TRY(writer_.Commit());
  return TakeContinuations();
}

Result<> ChainFinisher::TakeContinuations() {
  while (const std::optional<unwind::Continuation> continuation = stitcher_.Next()) {
    if (plan_.is_forecast()) {
      CountGain(*continuation, forecast_weights_.front(), report_.stitch_forecast);
      forecast_weights_.pop_front();
    } else {
      TRY(Release(held_.front(), *continuation));
      held_.pop_front();
    }
  }
  return {};
}

Result<> ChainFinisher::Release(Held& held, unwind::Continuation continuation) {
  Bytes records = held.records.bytes();
  const Bytes sample = records.first(Load<uint16_t>(&records[6]));
  // The marker takes one word.
  const size_t room = std::max<size_t>((perf::kMaxRecordSize - sample.size()) / 8, 1) - 1;
  if (continuation.frames.size() > room) {
    continuation.frames = continuation.frames.first(room);
    continuation.stop = Stop::kRecordFull;
  }
  if (!continuation.frames.empty()) {
    held.end.stop = continuation.stop;
    held.end.last_file = NoteFiles(continuation);
    TRY(sanitizer_.WriteWithInferredFrames(sample, held.end.event, continuation.frames,
                                           *continuation.code, writer_.records()));
    records = records.subspan(sample.size());
    CountGain(continuation, 1, report_.stitched);
  }
  Count(held.end);
  writer_.records().Append(records);
  return writer_.Commit();
}

const process::MappedFile* ChainFinisher::NoteFiles(const unwind::Continuation& continuation) {
  const process::Mapping* mapping = nullptr;
  for (const RuntimeAddr frame : continuation.frames) {
    if (mapping != nullptr && mapping->Contains(frame)) continue;
    mapping = continuation.code->Find(frame);
    if (mapping == nullptr) continue;
    if (auto entry = libraries_.NoteFrame(*mapping->file)) writer_.AddBuildId(*std::move(entry));
  }
  return mapping != nullptr ? mapping->file : nullptr;
}

void ChainFinisher::Count(const ChainEnd& end) {
  ++report_.stops[end.stop];
  if (end.last_file != nullptr) libraries_.CountStop(*end.last_file, end.stop);
  if (end.stop == Stop::kStackCopyExhausted) {
    ++report_.outgrown_by_copy_bytes[recorded_.events[end.event].attr.sample_stack_user];
  }
  if (has_user_frames_ && end.stop != Stop::kReachedRoot && end.stop != Stop::kNoUserStack) {
    report_.cut_samples.Add(end.ordinal);
  }
}

Result<> ChainFinisher::Finish() {
  stitcher_.EndInput();
  TRY(TakeContinuations());
  profile::StitchReport& gain = plan_.is_forecast() ? report_.stitch_forecast : report_.stitched;
  if (gain.samples == 0) return {};
  gain.trials = stitcher_.trials().count;
  gain.estimated_error = stitcher_.trials().EstimatedError();
  return {};
}

}  // namespace unwindfs::pipeline
