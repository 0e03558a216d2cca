#include "convert/profile/selected_view.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "convert/perfdata/read_format.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/needed_records.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/trailer.h"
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
KeptSamples ChooseSamples(const Profile& profile, const ViewSelection& wanted, Report& selected) {
  KeptSamples kept;
  for (const SampleEntry& sample : profile.samples) {
    const StackTotals& stack = profile.stacks[sample.stack];
    if (!wanted.events[stack.event] || kept.samples.Has(sample.ordinal)) continue;
    kept.samples.Add(sample.ordinal);
    kept.tids.insert(profile.threads[stack.thread].tid);
    if (stack.is_cut) selected.cut_samples.Add(selected.samples);
    ++selected.samples;
    if (stack.inferred == 0) continue;
    ++selected.stitched.samples;
    selected.stitched.frames += stack.inferred;
    selected.stitched.estimated_error = profile.report.stitched.estimated_error;
  }
  return kept;
}

// Gives the paths of the files that its samples are in.
Result<std::set<std::string>> WriteSelectedView(const Profile& profile, const ViewSelection& wanted,
                                                const KeptSamples& kept, int fd) {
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
  perf::ViewWriter writer(fd, perf::OutputMode::kFile, std::move(header));
  TRY(writer.Begin());
  SelectedViewWriter records(profile.metadata, std::move(tracing), wanted, kept, writer);
  TRY(ReadViewRecords(profile.view.get(),
                      [&records](const perf::Record& record) { return records.Add(record); }));
  TRY(writer.Finish());
  return records.paths();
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
  Profile selected{.view = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0)),
                   .id = profile.id,
                   .report = {.policy = whole.policy, .arch = whole.arch},
                   .has_names = profile.has_names};
  Report& report = selected.report;
  report.stack_copy_bytes = whole.stack_copy_bytes;
  // A lost sample has no task or stack to be selected by.
  report.lost_samples = whole.lost_samples;
  report.lost_records = whole.lost_records;

  const KeptSamples kept = ChooseSamples(profile, wanted, report);
  report.unselected_samples =
      whole.unselected_samples + (whole.samples - std::min(whole.samples, report.samples));
  const std::set<std::string> paths = TRY(WriteSelectedView(profile, wanted, kept, fd));
  for (LibraryReport library : whole.libraries) {
    library.stops = {};
    if (paths.contains(library.path)) report.libraries.push_back(std::move(library));
  }
  if (report.samples < whole.samples) {
    const Blob& bits = kept.samples.bits;
    selected.id.selection =
        XXH3_64bits_withSeed(bits.data(), bits.size(), profile.id.selection) | 1;
  }

  selected.metadata = TRY(ReadViewMetadata(fd));
  // The date is that of the last sample.
  if (whole.modified_ns != 0) {
    report.modified_ns = whole.modified_ns - profile.metadata.last_sample_ns.value_or(0) +
                         selected.metadata.last_sample_ns.value_or(0);
  }
  TRY(ReadSamples(selected, ProfileDetail::kLocations));
  selected.names = SelectedNames(profile, selected);
  TRY(AppendTrailer(selected, fd));
  return report.samples;
}

}  // namespace unwindfs::profile
