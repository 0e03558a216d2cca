#include "convert/pipeline/chain_finisher.h"

#include <algorithm>
#include <array>
#include <utility>

#include "convert/perfdata/sideband.h"
#include "convert/pipeline/stage_runner.h"

namespace unwindfs::pipeline {
namespace {

struct Continuations {
  static constexpr size_t kEnoughFrames = 16 << 10;

  std::array<unwind::Continuation, 128> items;
  size_t count = 0;

  // False if there were none left.
  bool Fill(unwind::Stitcher& stitcher) {
    size_t frames = 0;
    while (count < items.size() && frames < kEnoughFrames && stitcher.Next(items[count])) {
      frames += items[count++].frames.size();
    }
    return count > 0;
  }
  void Clear() { count = 0; }
};

void CountGain(size_t frames, Stop stop, uint64_t weight, profile::StitchReport& gain) {
  if (frames == 0) return;
  gain.samples += weight;
  gain.frames += weight * frames;
  if (stop == Stop::kReachedRoot) gain.roots += weight;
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
  const ChainEnd end{report_.samples, record.event, work.stop, work.last_file,
                     work.sample.stack.size() < work.sample.stack_area.size()};
  if (waits && !plan_.is_forecast()) {
    held_ends_.push_back(end);
    held_.Push();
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
  while (stitcher_.Next(continuation_)) TRY(Take(continuation_));
  return {};
}

Result<> ChainFinisher::Take(const unwind::Continuation& continuation) {
  if (plan_.is_forecast()) {
    CountGain(continuation.frames.size(), continuation.stop, forecast_weights_.front(),
              report_.stitch_forecast);
    forecast_weights_.pop_front();
    return {};
  }
  TRY(Release(held_ends_.front(), held_.front(), continuation));
  held_ends_.pop_front();
  held_.Pop();
  return {};
}

Result<> ChainFinisher::Release(ChainEnd end, Bytes records,
                                const unwind::Continuation& continuation) {
  const Bytes sample = records.first(Load<uint16_t>(&records[6]));
  // The marker takes one word.
  const size_t room = std::max<size_t>((perf::kMaxRecordSize - sample.size()) / 8, 1) - 1;
  const size_t count = std::min(continuation.frames.size(), room);
  if (count > 0) {
    end.stop = count < continuation.frames.size() ? Stop::kRecordFull : continuation.stop;
    for (const auto& [first_frame, file] : continuation.files) {
      if (first_frame >= count) break;
      if (auto entry = libraries_.NoteFrame(*file)) writer_.AddBuildId(*std::move(entry));
      end.last_file = file;
    }
    TRY(sanitizer_.WriteWithInferredFrames(sample, end.event,
                                           std::span(continuation.frames).first(count),
                                           *continuation.code, writer_.records()));
    records = records.subspan(sample.size());
    CountGain(count, end.stop, 1, report_.stitched);
  }
  Count(end);
  writer_.records().Append(records);
  return writer_.Commit();
}

void ChainFinisher::Count(const ChainEnd& end) {
  ++report_.stops[end.stop];
  report_.sample_stops.Set(end.ordinal, end.stop);
  if (end.last_file != nullptr) libraries_.CountStop(*end.last_file, end.stop);
  if (end.stop == Stop::kStackCopyExhausted) {
    const uint32_t asked_bytes = recorded_.events[end.event].attr.sample_stack_user;
    ++report_.outgrown_by_copy_bytes[end.has_short_copy ? 0 : asked_bytes];
  }
  if (has_user_frames_ && end.stop != Stop::kReachedRoot && end.stop != Stop::kNoUserStack) {
    report_.cut_samples.Add(end.ordinal);
  }
}

// All of a short recording still waits, so one thread continues chains while another writes them.
Result<> ChainFinisher::TakeTheRest(unsigned threads) {
  const auto take = [this](const Continuations& batch) -> Result<> {
    for (size_t i = 0; i < batch.count; ++i) TRY(Take(batch.items[i]));
    return {};
  };
  return RunStages<Continuations>(
      {.first = [this](Continuations& batch) { return batch.Fill(stitcher_); }, .last = take},
      held_.empty() ? 1 : std::clamp(threads, 1U, 2U));
}

Result<> ChainFinisher::Finish(unsigned threads) {
  stitcher_.EndInput();
  TRY(TakeTheRest(threads));
  profile::StitchReport& gain = plan_.is_forecast() ? report_.stitch_forecast : report_.stitched;
  if (gain.samples == 0) return {};
  gain.trials = stitcher_.trials().count;
  gain.estimated_error = stitcher_.trials().EstimatedError();
  return {};
}

}  // namespace unwindfs::pipeline
