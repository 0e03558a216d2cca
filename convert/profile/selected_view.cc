#include "convert/profile/selected_view.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "convert/perfdata/read_format.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/needed_records.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/switch_writer.h"
#include "convert/profile/trace_fields.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

struct KeptSamples {
  SampleSet samples;                         // Those that stay where they are.
  absl::flat_hash_set<uint32_t> tids = {0};  // With the idle task, which is nobody's.
  bool has_metrics = false;                  // They come from switch records.
  std::vector<TimeSpan> spans;
};

bool NamesTaskBeyond(const absl::flat_hash_set<uint32_t>& tids, const perf::TraceFormat& format,
                     Bytes payload) {
  return std::ranges::any_of(format.fields, [&](const perf::TraceField& field) {
    return !field.is_common && field.name.ends_with("pid") &&
           uint64_t{field.offset} + 4 <= payload.size() &&
           !tids.contains(Load<uint32_t>(&payload[field.offset]));
  });
}

bool KeepsEveryEvent(const perf::Metadata& metadata, const ViewSelection& wanted) {
  return std::ranges::count(wanted.events, true) == std::ssize(metadata.events);
}

// Zeroes the fields of a payload that name a task, but for those that are the sample's own.
void HideOtherTasks(const perf::TraceFormat& format, Blob& payload) {
  for (const perf::TraceField& field : format.fields) {
    const bool names_task = field.name.ends_with("pid") || field.name.ends_with("comm") ||
                            field.name.ends_with("prio") || field.name.ends_with("tgid");
    if (field.is_common || !names_task || field.name.starts_with("prev_")) continue;
    const Bytes bytes = FieldLayout{field}.BytesIn(payload);
    if (!bytes.empty())
      std::fill_n(payload.begin() + (bytes.data() - payload.data()), bytes.size(), 0);
  }
}

class SelectedViewWriter {
 public:
  // Counts the samples in `report`.
  SelectedViewWriter(const Profile& profile, perf::TracingData tracing, const ViewSelection& wanted,
                     const KeptSamples& kept, perf::ViewWriter& writer, Report& report)
      : profile_(profile),
        metadata_(profile.metadata),
        tracing_(std::move(tracing)),
        wanted_(wanted),
        kept_(kept),
        writer_(writer),
        report_(report),
        needed_(metadata_, writer) {
    if (kept.has_metrics) {
      switches_.emplace(profile, kept.spans, writer,
                        std::bind_front(&SelectedViewWriter::ShowThread, this));
    }
    const auto past_recorded = wanted.events.begin() + std::ssize(metadata_.events);
    if (std::find(wanted.events.begin(), past_recorded, true) == past_recorded) return;
    for (size_t event = 0; event < metadata_.events.size(); ++event) {
      const std::vector<uint64_t>& ids = metadata_.events[event].ids;
      if (!wanted.events[event]) left_out_ids_.insert(ids.begin(), ids.end());
    }
  }

  Result<> WriteAll() {
    TRY(FetchMovedSamples());
    TRY(ReadViewRecords(profile_.view.get(), [this](const perf::Record& record) -> Result<> {
      if (!perf::IsKernelRecord(record.type)) return {};
      const perf::Attr& attr = metadata_.events[record.event].attr;
      TRY(record.type == perf::RecordType::kSample ? AddSample(record, attr)
                                                   : AddOther(record, attr));
      return writer_.Commit();
    }));
    return switches_ ? switches_->AdvanceTo({.time_ns = UINT64_MAX}) : Result<>();
  }

  const std::set<std::string>& paths() const { return needed_.paths(); }

 private:
  struct MovedSample {
    perf::Record record;
    Blob bytes;
  };

  Result<> FetchMovedSamples() {
    for (const TimeSpan& span : kept_.spans) {
      if (span.moved_sample) moved_[*span.moved_sample];
    }
    if (moved_.empty()) return {};
    return ReadViewRecords(profile_.view.get(), [this](const perf::Record& record) -> Result<> {
      if (record.type != perf::RecordType::kSample) return {};
      perf::Sample sample;
      TRY(perf::ParseSample(record, metadata_.events[record.event].attr, sample));
      if (const auto moved = moved_.find(sample.ordinal); moved != moved_.end()) {
        moved->second = {record, {record.bytes().begin(), record.bytes().end()}};
      }
      return {};
    });
  }

  Result<> ShowThread(const TimeSpan& span, const perf::SampleId& id,
                      const perf::Attr& switch_attr) {
    needed_.WriteName(id, switch_attr);
    if (!span.moved_sample) return {};
    auto& [record, bytes] = moved_[*span.moved_sample];
    record.data = bytes.data();
    const perf::Attr& attr = metadata_.events[record.event].attr;
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    sample.time_ns = id.time_ns;
    if (attr.Samples(perf::kSampleRead)) RecountValues(attr, true, sample);
    WriteSample(record, attr, sample);
    return {};
  }

  Result<> AddSample(const perf::Record& record, const perf::Attr& attr) {
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    if (switches_) TRY(switches_->AdvanceTo(sample));
    const bool is_kept = kept_.samples.Has(sample.ordinal) && !moved_.contains(sample.ordinal);
    if (attr.Samples(perf::kSampleRead)) RecountValues(attr, is_kept, sample);
    if (!is_kept) return {};
    if (switches_ && profile_.metrics.roles[record.event] != MetricRole::kNone)
      switches_->Precede(sample);
    WriteSample(record, attr, sample);
    return {};
  }

  void WriteSample(const perf::Record& record, const perf::Attr& attr, perf::Sample& sample) {
    if (profile_.report.cut_samples.Has(sample.ordinal)) report_.cut_samples.Add(report_.samples);
    if (const std::optional<Stop> stop = profile_.report.sample_stops.Of(sample.ordinal)) {
      report_.sample_stops.Set(report_.samples, *stop);
    }
    ++report_.samples;
    const perf::TraceFormat* format =
        attr.type == perf::kTypeTracepoint ? tracing_.Find(attr.config) : nullptr;
    if (format != nullptr &&
        (!wanted_.selection.comm.empty() || NamesTaskBeyond(kept_.tids, *format, sample.raw))) {
      payload_.assign(sample.raw.begin(), sample.raw.end());
      HideOtherTasks(*format, payload_);
      sample.raw = payload_;
    }
    needed_.WriteFor(sample, attr);
    const size_t start = perf::BeginRecord(record.type, record.misc, writer_.records());
    perf::WriteSampleBody(sample, attr, writer_.records());
    perf::EndRecord(start, writer_.records());
    writer_.NoteSampleTime(sample.time_ns);
  }

  // A sample weighs what its counters have gained, so they must not gain in those left out.
  void RecountValues(const perf::Attr& attr, bool is_kept, perf::Sample& sample) {
    const perf::ReadFormat format(attr.read_format);
    if (!format.has_ids()) return;
    values_.resize(sample.read.size());
    for (size_t i = 0; i < values_.size(); ++i) values_[i] = sample.read[i];
    for (size_t i = 0; i < format.CounterCount(sample.read); ++i) {
      const uint64_t id = values_[format.IdIndex(i)];
      auto& [recorded, kept] = counters_[{id, CountsByThread(attr) ? sample.tid : 0}];
      uint64_t& value = values_[format.ValueIndex(i)];
      if (value < recorded && CountsByThread(attr)) recorded = 0;  // A new thread has the tid.
      if (is_kept && value > recorded && !left_out_ids_.contains(id)) kept += value - recorded;
      recorded = std::max(recorded, std::exchange(value, kept));
    }
    sample.read = Words(BytesOf<uint64_t>(values_));
  }

  Result<> AddOther(const perf::Record& record, const perf::Attr& attr) {
    const bool is_in_range = wanted_.range.Contains(record.time_ns);
    auto [fields, id] = TRY(perf::SplitSampleId(record, attr));
    if (switches_) TRY(switches_->AdvanceTo(id));
    if (record.type == perf::RecordType::kExit) {
      if (!is_in_range) return {};
      if (switches_ && needed_.IsShown(id.tid)) switches_->Precede(id);
    }
    TRY(needed_.Follow(record, attr));
    if (!is_in_range) return {};
    ByteWriter body;
    switch (record.type) {
      case perf::RecordType::kLost:
        // The spans leave out the time that it made unknown, and it would now cover more.
        if (switches_) return {};
        [[fallthrough]];
      case perf::RecordType::kLostSamples:
        if (!needed_.IsShown(id.tid)) id.pid = id.tid = perf::kNoPid;
        body.Append(fields.Rest());
        break;
      case perf::RecordType::kSwitchCpuWide:
        if (!keeps_own_switches_ || !needed_.IsShown(id.tid)) return {};
        body.U64(UINT64_MAX);  // The pid and tid of the other task.
        break;
      case perf::RecordType::kSwitch:
        if (!keeps_own_switches_ || !needed_.IsShown(id.tid)) return {};
        break;
      default:
        return {};
    }
    const size_t start = perf::BeginRecord(record.type, record.misc, writer_.records());
    writer_.records().Append(body.bytes());
    perf::WriteSampleId(id, attr, writer_.records());
    perf::EndRecord(start, writer_.records());
    return {};
  }

  const Profile& profile_;
  const perf::Metadata& metadata_;
  const perf::TracingData tracing_;
  const ViewSelection& wanted_;
  const KeptSamples& kept_;
  perf::ViewWriter& writer_;
  Report& report_;
  NeededRecords needed_;
  std::optional<SwitchWriter> switches_;
  // Those of a recording that has no metrics, for perf alone.
  const bool keeps_own_switches_ =
      !profile_.metrics.uses_switch_records && KeepsEveryEvent(metadata_, wanted_);
  absl::flat_hash_map<uint32_t, MovedSample> moved_;  // By ordinal.
  absl::flat_hash_set<uint64_t> left_out_ids_;        // Of the other events of a sampled group.
  // By id and thread: the count as recorded, and as the kept samples have it.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::pair<uint64_t, uint64_t>> counters_;
  std::vector<uint64_t> values_;
  Blob payload_;
};

// Also counts their inferred frames in `selected`.
KeptSamples ChooseSamples(const Profile& profile, const ViewSelection& wanted, Report& selected) {
  KeptSamples kept{.has_metrics = profile.metrics.uses_switch_records &&
                                  KeepsEveryEvent(profile.metadata, wanted)};
  if (kept.has_metrics) kept.spans = SelectedSpans(profile);
  for (const TimeSpan& span : kept.spans) kept.tids.insert(span.tid);
  for (const SampleEntry& sample : profile.samples) {
    const StackTotals& stack = profile.stacks[sample.stack];
    if (!wanted.events[stack.event] || kept.samples.Has(sample.ordinal)) continue;
    kept.samples.Add(sample.ordinal);
    kept.tids.insert(profile.threads[stack.thread].tid);
    if (stack.inferred == 0 || profile.report.stitched.samples == 0) continue;
    ++selected.stitched.samples;
    selected.stitched.frames += stack.inferred;
    selected.stitched.estimated_error = profile.report.stitched.estimated_error;
  }
  return kept;
}

// Two parts of one wait have the same sample.
uint64_t IdOfSelection(const Profile& profile, const KeptSamples& kept, uint64_t samples) {
  const size_t off_cpu = profile.metadata.events.size();
  const bool has_every_wait = !kept.has_metrics || SelectedTotals(profile)[off_cpu].weight ==
                                                       profile.events[off_cpu].weight;
  if (samples >= profile.report.samples && has_every_wait) return profile.id.selection;
  const Blob& bits = kept.samples.bits;
  uint64_t id = XXH3_64bits_withSeed(bits.data(), bits.size(), profile.id.selection);
  // What an anonymous view shows too.
  const uint64_t first_ns = profile.metadata.first_sample_ns.value_or(0);
  for (const TimeSpan& span : kept.spans) {
    const std::array<uint64_t, 2> times = {span.start_ns - first_ns, span.end_ns - first_ns};
    id += XXH3_64bits(times.data(), sizeof times);
  }
  return id | 1;
}

// Gives the paths of the files that its samples are in.
Result<std::set<std::string>> WriteSelectedView(const Profile& profile, const ViewSelection& wanted,
                                                const KeptSamples& kept, Report& report, int fd) {
  perf::Metadata header = profile.metadata;
  header.build_ids.clear();
  if (!KeepsEveryEvent(header, wanted)) {
    for (perf::Event& event : header.events) event.attr.flags &= ~kAttrContextSwitch;
  }
  perf::TracingData tracing;
  if (!header.tracing_data.empty()) {
    tracing = TRY(perf::ParseTracingData(header.tracing_data));
    tracing.process_names.clear();
    header.tracing_data = perf::WriteTracingData(tracing);
  }
  perf::ViewWriter writer(fd, wanted.mode, std::move(header));
  TRY(writer.Begin());
  SelectedViewWriter records(profile, std::move(tracing), wanted, kept, writer, report);
  TRY(records.WriteAll());
  TRY(writer.Finish());
  return records.paths();
}

// Fills in how the chains of a part end. Its samples must have been read.
void CountStops(const Report& whole, Profile& part) {
  Report& report = part.report;
  std::map<std::string_view, StopCounts*> by_path;
  for (LibraryReport& library : report.libraries) by_path[library.path] = &library.stops;
  SampleSet counted;
  for (const SampleEntry& sample : part.samples) {
    const StackTotals& stack = part.stacks[sample.stack];
    const std::optional<Stop> stop = report.sample_stops.Of(sample.ordinal);
    if (!stop || stack.event >= part.metadata.events.size() || counted.Has(sample.ordinal))
      continue;
    counted.Add(sample.ordinal);
    ++report.stops[*stop];
    if (*stop == Stop::kReachedRoot && stack.inferred > 0 && whole.stitched.samples > 0) {
      ++report.stitched.roots;
    }
    if (stack.depth == 0) continue;
    const Module& last =
        part.table.modules[part.table.locations[part.FramesOf(stack).back()].module];
    const auto library = by_path.find(last.identity.path);
    if (!last.in_kernel && library != by_path.end()) ++(*library->second)[*stop];
  }
  // For the advice, which goes by the copy that most of the recording's chains outgrew.
  const auto& outgrown = whole.outgrown_by_copy_bytes;
  const auto most =
      std::ranges::max_element(outgrown, {}, [](const auto& entry) { return entry.second; });
  if (most != outgrown.end()) {
    report.outgrown_by_copy_bytes[most->first] = report.stops[Stop::kStackCopyExhausted];
  }
  report.stitch = whole.stitch;
  report.anchors = whole.anchors;
}

// Of the names of `whole`, those of the locations in `selected`, under its own keys.
Names SelectedNames(const Profile& whole, const Profile& selected) {
  // In the selected view, a process has made all its JIT mappings itself.
  std::map<std::string, std::vector<const ModuleNames*>> sources;
  for (Module module : whole.table.modules) {
    const auto found = whole.names.find(ModuleKey(module));
    module.mapper_pid = module.pid;
    if (found != whole.names.end()) sources[ModuleKey(module)].push_back(&found->second);
  }
  Names names;
  for (const Location& location : selected.table.locations) {
    const std::string key = ModuleKey(selected.table.modules[location.module]);
    for (const ModuleNames* source : sources[key]) names[key].CopyAddress(*source, location.offset);
  }
  return names;
}

}  // namespace

Result<uint64_t> WriteSelection(const Profile& profile, const ViewSelection& wanted, int fd) {
  const Report& whole = profile.report;
  Profile selected{.view = Duplicate(fd),
                   .id = profile.id,
                   .report = {.policy = whole.policy, .arch = whole.arch},
                   .has_names = profile.has_names};
  Report& report = selected.report;
  report.stack_copy_bytes = whole.stack_copy_bytes;
  report.gaps = whole.gaps;
  // A lost sample has no task or stack to be selected by.
  report.lost_samples = whole.lost_samples;
  report.lost_records = whole.lost_records;

  const KeptSamples kept = ChooseSamples(profile, wanted, report);
  const std::set<std::string> paths = TRY(WriteSelectedView(profile, wanted, kept, report, fd));
  report.unselected_samples =
      whole.unselected_samples + (whole.samples - std::min(whole.samples, report.samples));
  const bool has_all = report.samples == whole.samples;
  if (has_all) {
    SampleSet cut = std::move(report.cut_samples);
    SampleStops stops = std::move(report.sample_stops);
    report = whole;
    report.sample_stops = std::move(stops);
    report.cut_samples = std::move(cut);
    report.libraries.clear();
  }
  for (LibraryReport library : whole.libraries) {
    if (!has_all) library.stops = {};
    if (paths.contains(library.path)) report.libraries.push_back(std::move(library));
  }
  selected.id.selection = IdOfSelection(profile, kept, report.samples);

  selected.metadata = TRY(ReadViewMetadata(fd));
  // The date is that of the last sample.
  if (whole.modified_ns != 0) {
    report.modified_ns = whole.modified_ns - profile.metadata.last_sample_ns.value_or(0) +
                         selected.metadata.last_sample_ns.value_or(0);
  }
  TRY(ReadSamples(selected, has_all ? ProfileDetail::kLocations : ProfileDetail::kSamples));
  if (!has_all) CountStops(whole, selected);
  selected.names = SelectedNames(profile, selected);
  TRY(AppendTrailer(selected, fd));
  return std::max<uint64_t>(report.samples, kept.spans.empty() ? 0 : 1);
}

}  // namespace unwindfs::profile
