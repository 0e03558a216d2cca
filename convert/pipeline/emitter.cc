#include "convert/pipeline/emitter.h"

#include <algorithm>
#include <string_view>

#include "convert/pipeline/resolver.h"

namespace unwindfs::pipeline {
namespace {

// The part of one of a batch's arrays that belongs to a sample.
template <typename T>
std::span<const T> PartOf(const std::vector<T>& all, const Batch& batch, size_t index,
                          uint32_t SampleWork::*end) {
  const size_t begin = index == 0 ? 0 : batch.samples[index - 1].*end;
  return std::span(all).subspan(begin, batch.samples[index].*end - begin);
}

// A report holds no free text, and a damaged header may have any.
std::string_view MachineName(std::string_view recorded) {
  constexpr size_t kLongestName = 32;
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789_";
  const bool is_name = recorded.size() <= kLongestName &&
                       recorded.find_first_not_of(kLetters) == std::string_view::npos;
  return is_name ? recorded : "unknown";
}

}  // namespace

Emitter::Emitter(const perf::Metadata& recorded, const perf::TracingData& tracing,
                 const ConvertOptions& options, const StitchPlan& plan,
                 sanitize::VerdictLookup verdict_of, int output_fd)
    : recorded_(recorded),
      options_(options),
      plan_(plan),
      sanitizer_(recorded, tracing, options.view,
                 [this](const process::MappedFile& file) { return libraries_.Verdict(file); }),
      writer_(output_fd, perf::OutputMode::kFile, sanitizer_.view()),
      libraries_(std::move(verdict_of), sanitizer_.anonymizer()),
      digest_{recorded.checksum, 0} {}

Result<> Emitter::Emit(const Batch& batch) {
  size_t next_sample = 0;
  auto next_mapping = batch.mappings.begin();
  auto next_moved = batch.moved_text.begin();
  for (uint32_t i = 0; i < batch.input.records.size(); ++i) {
    const perf::Record& record = batch.input.records[i];
    if (record.type == perf::RecordType::kSample) {
      TRY(EmitSample(record, batch, next_sample++));
    } else {
      std::optional<process::Mapping> mapping;
      if (next_mapping != batch.mappings.end() && next_mapping->first == i) {
        mapping = next_mapping++->second;
        List(libraries_.NoteMapping(*mapping->file));
      }
      losses_.Add(record, recorded_.events[record.event].attr);
      TRY(sanitizer_.WriteOther(record, mapping, finisher_.out()));
      if (next_moved != batch.moved_text.end() && next_moved->after_record == i) {
        TRY(sanitizer_.WriteMovedText(next_moved->mmap, next_moved->mapping, record.event,
                                      finisher_.out()));
        ++next_moved;
      }
    }
    TRY(finisher_.EndRecord(record));
    last_record_ns_ = std::max(last_record_ns_, record.time_ns);
  }
  digest_[0] += batch.digest[0];
  digest_[1] += batch.digest[1];
  sanitizer_.removed().frames_outside_code += batch.cut_frames;
  if (options_.on_progress)
    options_.on_progress(batch.progress.done_bytes, batch.progress.total_bytes);
  return {};
}

Result<> Emitter::EmitSample(const perf::Record& record, const Batch& batch, size_t index) {
  const SampleWork& work = batch.samples[index];
  if (index + 8 < batch.samples.size()) chains_.Prefetch(batch.samples[index + 8].chain_hash);
  for (const process::MappedFile* file :
       PartOf(batch.new_files, batch, index, &SampleWork::new_files_end)) {
    List(libraries_.NoteFrame(*file));
  }
  if (work.data_mapping) {
    sanitizer_.WriteDataMapping(batch.data_mappings[*work.data_mapping], work.sample, record.event,
                                finisher_.out());
  }
  if (recorded_.events[record.event].attr.Samples(perf::kSampleStackUser)) {
    TakeChain(record, batch, index);
  }
  if (plan_.IsAnchor(record.event)) return {};
  const auto chain = PartOf(batch.chains, batch, index, &SampleWork::chain_end);
  writer_.NoteSampleTime(
      TRY(sanitizer_.WriteSample(work.sample, record.event, chain, work.spaces, finisher_.out())));
  ++report_.samples;
  id_.Add(work.sample, *work.spaces.user);
  if (work.sought_leaf_caller) {
    const auto& caller = work.leaf_caller;
    chains_.Add(record, work.sample.tid, work.chain_hash,
                {.frames = caller ? std::span(&*caller, 1) : std::span<const RuntimeAddr>()});
  }
  return {};
}

void Emitter::TakeChain(const perf::Record& record, const Batch& batch, size_t index) {
  const SampleWork& work = batch.samples[index];
  const auto frames =
      work.UnwoundFrames(PartOf(batch.chains, batch, index, &SampleWork::chain_end), unmarked_);
  finisher_.AddChain(record, batch, work, frames,
                     PartOf(batch.slots, batch, index, &SampleWork::slots_end));
  if (plan_.IsAnchor(record.event)) {
    TakeAnchor(work, frames);
  } else {
    report_.frames += work.unwound_frames;
    report_.jit_frames += work.jit_frames;
    report_.analysed_frames += work.analysed_frames;
    report_.inferred_jit_steps += work.inferred_frames > 0 ? 1 : 0;
  }
  if (options_.stored != nullptr && !options_.unwinds_again) return;
  chains_.Add(record, work.sample.tid, work.chain_hash,
              {frames, PartOf(batch.reads, batch, index, &SampleWork::reads_end), work.stop,
               work.jit_frames, work.analysed_frames, work.inferred_frames});
}

void Emitter::TakeAnchor(const SampleWork& work, std::span<const RuntimeAddr> frames) {
  sanitizer_.removed().stack_bytes += work.sample.stack_area.size();
  ++sanitizer_.removed().records;
  // Its files are kept for the index even if this view borrows no frame from them: another may.
  const process::Mapping* mapping = nullptr;
  for (const RuntimeAddr frame : frames) {
    if (mapping != nullptr && mapping->Contains(frame)) continue;
    mapping = work.spaces.user->Find(frame);
    if (mapping != nullptr) libraries_.Verdict(*mapping->file);
  }
}

void Emitter::List(std::optional<perf::BuildIdEntry> entry) {
  if (entry) writer_.AddBuildId(*std::move(entry));
}

Result<Conversion> Emitter::Finish(const perf::ReadSummary& summary) {
  // The digest covers the words that a chain was read from, so other chains give another.
  if (options_.stored != nullptr && !options_.unwinds_again && options_.stored->digest != digest_) {
    return StaleChains();
  }
  TRY(finisher_.Finish(options_.threads));
  report_.view_bytes = TRY(writer_.Finish());
  report_.policy = options_.view.policy;
  report_.arch = MachineName(recorded_.Text(perf::Feature::kArch));
  for (size_t event = 0; event < recorded_.events.size(); ++event) {
    const perf::Attr& attr = recorded_.events[event].attr;
    if (!attr.Samples(perf::kSampleStackUser) || plan_.IsAnchor(event)) continue;
    report_.stack_copy_bytes = std::max(report_.stack_copy_bytes, attr.sample_stack_user);
  }
  report_.salvaged = summary.salvaged;
  report_.late_records = summary.late_records;
  report_.lost_samples = losses_.samples();
  report_.lost_records = losses_.records();
  report_.libraries = libraries_.Reports();
  sanitize::Removed& removed = sanitizer_.removed();
  removed.trace_bytes += summary.trace_bytes;
  removed.orphan_records = summary.orphan_records;
  report_.removed = removed.ByName();

  Conversion conversion{.report = std::move(report_),
                        .id = id_.id(),
                        .unwinding = {.digest = digest_, .binaries = libraries_.Uses()},
                        .origins = sanitizer_.anonymizer().TakeOrigins(),
                        .last_record_ns = last_record_ns_};
  chains_.MoveInto(conversion.unwinding);
  return conversion;
}

}  // namespace unwindfs::pipeline
