#include "convert/profile/selected_view.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "convert/perfdata/read_format.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/needed_records.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

struct KeptSamples {
  SampleSet samples;
  absl::flat_hash_set<uint32_t> tids = {0};  // With the idle task, which is nobody's.
};

bool NamesTaskBeyond(const absl::flat_hash_set<uint32_t>& tids, const perf::TraceFormat& format,
                     Bytes payload) {
  return std::ranges::any_of(format.fields, [&](const perf::TraceField& field) {
    return !field.is_common && field.name.ends_with("pid") &&
           uint64_t{field.offset} + 4 <= payload.size() &&
           !tids.contains(Load<uint32_t>(&payload[field.offset]));
  });
}

// Time between switches goes to a thread's samples, so it would be false with some of them gone.
bool KeepsSwitches(const perf::Metadata& metadata, const ViewSelection& wanted) {
  return wanted.selection.focus.empty() &&
         std::ranges::count(wanted.events, true) == std::ssize(metadata.events);
}

// Zeroes the fields of a payload that name a task, but for those that are the sample's own.
void HideOtherTasks(const perf::TraceFormat& format, Blob& payload) {
  const auto zero = [&payload](size_t offset, size_t size) {
    if (offset < payload.size())
      std::fill_n(&payload[offset], std::min(size, payload.size() - offset), 0);
  };
  for (const perf::TraceField& field : format.fields) {
    const bool names_task = field.name.ends_with("pid") || field.name.ends_with("comm") ||
                            field.name.ends_with("prio") || field.name.ends_with("tgid");
    if (field.is_common || !names_task || field.name.starts_with("prev_")) continue;
    if (!field.is_dynamic) {
      zero(field.offset, field.size);
    } else if (uint64_t{field.offset} + 4 <= payload.size()) {
      const auto place = Load<uint32_t>(&payload[field.offset]);
      zero((place & 0xffff) + (field.is_relative ? field.offset + field.size : 0), place >> 16);
    }
  }
}

class SelectedViewWriter {
 public:
  SelectedViewWriter(const perf::Metadata& metadata, perf::TracingData tracing,
                     const ViewSelection& wanted, const KeptSamples& kept, perf::ViewWriter& writer)
      : metadata_(metadata),
        tracing_(std::move(tracing)),
        wanted_(wanted),
        kept_(kept),
        writer_(writer),
        needed_(metadata, writer),
        keeps_switches_(KeepsSwitches(metadata, wanted)) {
    const auto past_recorded = wanted.events.begin() + std::ssize(metadata.events);
    if (std::find(wanted.events.begin(), past_recorded, true) == past_recorded) return;
    for (size_t event = 0; event < metadata.events.size(); ++event) {
      const std::vector<uint64_t>& ids = metadata.events[event].ids;
      if (!wanted.events[event]) left_out_ids_.insert(ids.begin(), ids.end());
    }
  }

  Result<> Add(const perf::Record& record) {
    if (!perf::IsKernelRecord(record.type)) return {};
    const perf::Attr& attr = metadata_.events[record.event].attr;
    TRY(record.type == perf::RecordType::kSample ? AddSample(record, attr)
                                                 : AddOther(record, attr));
    return writer_.Commit();
  }

  const std::set<std::string>& paths() const { return needed_.paths(); }

 private:
  Result<> AddSample(const perf::Record& record, const perf::Attr& attr) {
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    const bool is_kept = kept_.samples.Has(sample.ordinal);
    if (attr.Samples(perf::kSampleRead)) RecountValues(attr, is_kept, sample);
    if (!is_kept) return {};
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
    return {};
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
    if (is_in_range || record.type != perf::RecordType::kExit) TRY(needed_.Follow(record, attr));
    if (!is_in_range) return {};
    auto [fields, id] = TRY(perf::SplitSampleId(record, attr));
    ByteWriter body;
    switch (record.type) {
      case perf::RecordType::kLost:
      case perf::RecordType::kLostSamples:
        if (!needed_.IsShown(id.tid)) id.pid = id.tid = perf::kNoPid;
        body.Append(fields.Rest());
        break;
      case perf::RecordType::kSwitchCpuWide:
        if (!keeps_switches_ || !needed_.IsShown(id.tid)) return {};
        body.U64(UINT64_MAX);  // The pid and tid of the other task.
        break;
      case perf::RecordType::kSwitch:
        if (!keeps_switches_ || !needed_.IsShown(id.tid)) return {};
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

  const perf::Metadata& metadata_;
  const perf::TracingData tracing_;
  const ViewSelection& wanted_;
  const KeptSamples& kept_;
  perf::ViewWriter& writer_;
  NeededRecords needed_;
  const bool keeps_switches_;
  absl::flat_hash_set<uint64_t> left_out_ids_;  // Of the other events of a sampled group.
  // By id and thread: the count as recorded, and as the kept samples have it.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::pair<uint64_t, uint64_t>> counters_;
  std::vector<uint64_t> values_;
  Blob payload_;
};

// Also counts them in `selected`.
Result<KeptSamples> ChooseSamples(int view_fd, Profile& profile, const Report& report,
                                  const ViewSelection& wanted, Report& selected) {
  const StackFilter filter = TRY(StackFilter::Create(wanted.selection, profile));
  KeptSamples kept;
  const auto visit = [&](const LocatedSample& located) -> Result<> {
    const perf::Sample& sample = located.sample;
    if (!wanted.events[located.event] || !wanted.range.Contains(sample.time_ns) ||
        kept.samples.Has(sample.ordinal) || !filter.KeepsFrames(located.frames) ||
        !TRY(filter.KeepsTask(sample.pid, sample.tid, located.comm))) {
      return {};
    }
    kept.samples.Add(sample.ordinal);
    kept.tids.insert(sample.tid);
    if (report.cut_samples.Has(sample.ordinal)) selected.cut_samples.Add(selected.samples);
    ++selected.samples;
    if (located.inferred == 0) return {};
    ++selected.stitched.samples;
    selected.stitched.frames += located.inferred;
    selected.stitched.estimated_error = report.stitched.estimated_error;
    return {};
  };
  TRY(WalkEvents(view_fd, profile, visit));
  return kept;
}

}  // namespace

Result<Report> WriteSelectedView(int view_fd, Profile& profile, const Report& report,
                                 const ViewSelection& wanted, perf::OutputMode mode,
                                 int output_fd) {
  Report selected{.policy = report.policy, .arch = report.arch};
  selected.stack_copy_bytes = report.stack_copy_bytes;
  selected.lost_samples = report.lost_samples;
  selected.lost_records = report.lost_records;
  const KeptSamples kept = TRY(ChooseSamples(view_fd, profile, report, wanted, selected));

  perf::Metadata header = profile.metadata;
  header.build_ids.clear();
  if (!KeepsSwitches(header, wanted)) {
    for (perf::Event& event : header.events) event.attr.flags &= ~kAttrContextSwitch;
  }
  perf::TracingData tracing;
  if (!header.tracing_data.empty()) {
    tracing = TRY(perf::ParseTracingData(header.tracing_data));
    tracing.process_names.clear();
    header.tracing_data = perf::WriteTracingData(tracing);
  }
  perf::ViewWriter writer(output_fd, mode, std::move(header));
  TRY(writer.Begin());
  SelectedViewWriter records(profile.metadata, std::move(tracing), wanted, kept, writer);
  TRY(ReadViewRecords(view_fd,
                      [&records](const perf::Record& record) { return records.Add(record); }));
  selected.view_bytes = TRY(writer.Finish());
  for (LibraryReport library : report.libraries) {
    library.stops = {};
    if (records.paths().contains(library.path)) selected.libraries.push_back(std::move(library));
  }
  return selected;
}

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

}  // namespace unwindfs::profile
