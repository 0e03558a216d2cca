#include "convert/profile/window_joiner.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "convert/base/text.h"
#include "convert/perfdata/record_frame.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

void AddStops(const StopCounts& more, StopCounts& stops) {
  for (size_t stop = 0; stop < kStopCount; ++stop) stops.counts[stop] += more.counts[stop];
}

// A rate may change when the recorder is started again, since each sample has its period.
bool IsSameEvent(const perf::Event& a, const perf::Event& b) {
  perf::Attr attr = b.attr;
  if (attr.Samples(perf::kSamplePeriod) && CountsTime(attr)) {
    attr.sample_period = a.attr.sample_period;
  }
  attr.flags = a.attr.flags;
  return a.name == b.name && a.attr == attr;
}

}  // namespace

std::optional<WindowPlace> PlaceOfWindow(const Profile& profile) {
  const Report& report = profile.report;
  const std::optional<perf::ClockData>& clock = profile.metadata.clock;
  if (report.boot == 0 || !clock) return std::nullopt;
  return WindowPlace{EscapedText(profile.metadata.Text(perf::Feature::kHostname)), report.boot,
                     clock->clock_ns, clock->clock_ns + report.window_to_ns - report.window_from_ns,
                     clock->wall_ns};
}

Result<> WindowJoiner::CheckFits(const WindowPlace& place, const perf::Metadata& metadata) const {
  if (place.host != last_.host) {
    return Fail("they are of the hosts {} and {}: choose one with --host", last_.host, place.host);
  }
  if (place.boot != last_.boot) {
    return Fail("the host was booted between them: choose one boot with --from and --to");
  }
  if (!std::ranges::equal(joined_.metadata.events, metadata.events, IsSameEvent) ||
      joined_.metadata.clock->clockid != metadata.clock->clockid) {
    return Fail("they were recorded with different events or options");
  }
  if (place.from_ns < last_.to_ns) return Fail("they overlap, so two recorders made them");
  if (place.wall_ns < last_.wall_ns + (last_.to_ns - last_.from_ns)) {
    return Fail("the clock was set back between them: choose one side with --from and --to");
  }
  return {};
}

void WindowJoiner::Cover(const WindowPlace& place) {
  if (empty() || place.host != last_.host) return;
  if (covered_ns_ != 0 && place.wall_ns > covered_ns_) {
    joined_.report.gaps.emplace_back(covered_ns_, place.wall_ns);
  }
  covered_ns_ = std::max(covered_ns_, place.wall_ns + (place.to_ns - place.from_ns));
}

Result<> WindowJoiner::Add(const WindowPlace& place, Profile& part) {
  is_first_ = !writer_;
  if (is_first_) {
    joined_.metadata = part.metadata;
    joined_.metadata.build_ids.clear();
    joined_.report.arch = part.report.arch;
    TRY(writer_.emplace(output_fd_, perf::OutputMode::kFile, joined_.metadata).Begin());
  } else {
    TRY(CheckFits(place, part.metadata));
  }
  last_ = place;
  Cover(place);
  const perf::ClockData& clock = *joined_.metadata.clock;
  shift_ns_ = (place.wall_ns - place.from_ns) - (clock.wall_ns - clock.clock_ns);
  own_ids_.clear();
  for (size_t event = 0; event < part.metadata.events.size(); ++event) {
    const std::vector<uint64_t>& ids = part.metadata.events[event].ids;
    const std::vector<uint64_t>& own = joined_.metadata.events[event].ids;
    for (size_t at = 0; ids != own && !own.empty() && at < ids.size(); ++at) {
      own_ids_[ids[at]] = own[at % own.size()];
    }
  }
  joined_.id.shape += part.id.shape + part.id.selection;
  joined_.id.origin = (joined_.id.origin + part.id.origin) | 1;
  joined_.id.windows.push_back({part.id.shape, part.id.selection});
  joined_.has_names |= part.has_names;

  TRY(ReadSamples(part, ProfileDetail::kLocations));
  AddNames(part, is_first_ ? 0 : place.from_ns);
  AddReport(part.report);
  for (perf::BuildIdEntry entry : part.metadata.build_ids) {
    if (first_ids_.emplace(entry.path, entry.id).second) writer_->AddBuildId(std::move(entry));
  }
  return ReadViewRecords(part.view.get(), [&](const perf::Record& record) -> Result<> {
    if (perf::IsKernelRecord(record.type)) TRY(AddRecord(record, part.metadata));
    return writer_->Commit();
  });
}

void WindowJoiner::AddReport(const Report& report) {
  Report& sum = joined_.report;
  for (uint64_t sample = 0; sample < report.cut_samples.bits.size() * 8; ++sample) {
    if (report.cut_samples.Has(sample)) sum.cut_samples.Add(sum.samples + sample);
  }
  for (uint64_t sample = 0; sample < report.sample_stops.codes.size(); ++sample) {
    const std::optional<Stop> stop = report.sample_stops.Of(sample);
    if (stop) sum.sample_stops.Set(sum.samples + sample, *stop);
  }
  for (uint64_t Report::*count :
       {&Report::samples, &Report::frames, &Report::jit_frames, &Report::late_records,
        &Report::recording_bytes, &Report::anchors, &Report::lost_samples, &Report::lost_records,
        &Report::unselected_samples, &Report::analysed_frames, &Report::inferred_jit_steps}) {
    sum.*count += report.*count;
  }
  for (uint64_t StitchReport::*count : {&StitchReport::samples, &StitchReport::frames,
                                        &StitchReport::roots, &StitchReport::trials}) {
    sum.stitched.*count += report.stitched.*count;
  }
  sum.stitched.estimated_error =
      std::max(sum.stitched.estimated_error, report.stitched.estimated_error);
  sum.stack_copy_bytes = std::max(sum.stack_copy_bytes, report.stack_copy_bytes);
  AddStops(report.stops, sum.stops);
  for (const auto& [what, count] : report.removed) sum.removed[what] += count;
  for (const auto& [size, count] : report.outgrown_by_copy_bytes) {
    sum.outgrown_by_copy_bytes[size] += count;
  }
  const auto key = [](const LibraryReport& library) {
    return std::tie(library.path, library.build_id, library.status);
  };
  for (LibraryReport library : report.libraries) {
    if (new_paths_.contains(library.path)) library.path = new_paths_[library.path];
    const auto at = std::ranges::lower_bound(sum.libraries, key(library), {}, key);
    if (at != sum.libraries.end() && key(*at) == key(library)) {
      AddStops(library.stops, at->stops);
    } else {
      sum.libraries.insert(at, std::move(library));
    }
  }
}

void WindowJoiner::AddNames(const Profile& part, uint64_t since_ns) {
  // Only its path tells a binary without a build id from one that took its place.
  std::vector<Module> modules = part.table.modules;
  const auto clashes = [&](const Location& location) {
    const auto known = joined_.names.find(ModuleKey(modules[location.module]));
    const AddressNames* before =
        known != joined_.names.end() ? known->second.Find(location.offset) : nullptr;
    return before != nullptr && location.names != nullptr &&
           before->symbol != location.names->symbol;
  };
  new_paths_.clear();
  for (int number = 2, changed = 1; std::exchange(changed, 0) != 0; ++number) {
    for (const Location& location : part.table.locations) {
      Module& module = modules[location.module];
      if (module.kind != process::FileKind::kFile || !module.identity.build_id.empty() ||
          !clashes(location)) {
        continue;
      }
      const std::string& path = part.table.modules[location.module].identity.path;
      module.identity.path = new_paths_[path] = fmt::format("{}~{}", path, number);
      changed = 1;
    }
  }

  std::set<std::string> improved;
  for (size_t index = 0; index < modules.size(); ++index) {
    Module module = part.table.modules[index];
    const auto from = part.names.find(ModuleKey(module));
    if (from == part.names.end() || module.kind == process::FileKind::kAnonymous) continue;
    if (new_paths_.contains(module.identity.path)) {
      module.identity.path = new_paths_[module.identity.path];
    }
    if (improved.insert(from->first).second) joined_.names[ModuleKey(module)].Improve(from->second);
  }
  // A runtime reuses memory, and a process another's pid.
  std::vector<const Location*> in_jit_code;
  for (const Location& location : part.table.locations) {
    const bool is_jit = modules[location.module].kind == process::FileKind::kAnonymous;
    if (is_jit && location.names != nullptr) in_jit_code.push_back(&location);
  }
  std::ranges::sort(in_jit_code, {}, &Location::since_ns);
  for (const Location* location : in_jit_code) {
    ModuleNames& names = joined_.names[ModuleKey(modules[location->module])];
    const AddressNames* before = names.Find(location->offset);
    if (before != nullptr && *before == *location->names) continue;
    names.Add(location->offset, *location->names, Moved(std::max(since_ns, location->since_ns)));
  }
}

void WindowJoiner::Adopt(perf::SampleId& id) const {
  id.time_ns = Moved(id.time_ns);
  for (uint64_t* word : {&id.id, &id.stream_id}) {
    if (const auto own = own_ids_.find(*word); own != own_ids_.end()) *word = own->second;
  }
}

bool WindowJoiner::IsNewKernelCode(uint64_t start, std::string_view name, perf::SampleId& id) {
  if (std::exchange(kernel_code_[start], name) == name) return false;
  if (!is_first_) id.time_ns = std::max(id.time_ns, Moved(last_.from_ns));
  return true;
}

Result<> WindowJoiner::AddRecord(const perf::Record& record, const perf::Metadata& metadata) {
  const perf::Attr& attr = metadata.events[record.event].attr;
  ByteWriter& out = writer_->records();
  if (record.type == perf::RecordType::kMmap || record.type == perf::RecordType::kMmap2) {
    AddMmap(TRY(perf::ParseMmap(record, attr)), metadata, attr);
    return {};
  }
  if (record.type == perf::RecordType::kKsymbol) {
    perf::Ksymbol symbol = TRY(perf::ParseKsymbol(record, attr));
    Adopt(symbol.id);
    if (IsNewKernelCode(symbol.start, symbol.unregisters() ? "" : symbol.name, symbol.id)) {
      perf::WriteRecord(symbol, attr, out);
    }
    return {};
  }
  const size_t start = perf::BeginRecord(record.type, record.misc, out);
  if (record.type == perf::RecordType::kSample) {
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    Adopt(sample);
    perf::WriteSampleBody(sample, attr, out);
    writer_->NoteSampleTime(sample.time_ns);
  } else {
    auto [fields, id] = TRY(perf::SplitSampleId(record, attr));
    Adopt(id);
    using enum perf::RecordType;
    const bool is_task = record.type == kFork || record.type == kExit;
    if (is_task) out.Append(fields.Take(16));
    if (is_task || record.type == kThrottle || record.type == kUnthrottle)
      out.U64(Moved(fields.U64()));
    out.Append(fields.Rest());
    perf::WriteSampleId(id, attr, out);
  }
  perf::EndRecord(start, out);
  return {};
}

void WindowJoiner::AddMmap(perf::Mmap mmap, const perf::Metadata& metadata,
                           const perf::Attr& attr) {
  Adopt(mmap.id);
  if (perf::CpuModeOf(mmap.misc) == perf::CpuMode::kKernel) {
    if (!IsNewKernelCode(mmap.start, mmap.path, mmap.id)) return;
  } else if (mmap.executable() && mmap.build_id.empty()) {
    // The table has one id for a path, so another binary there must carry its own.
    const std::string path(mmap.path);
    const auto listed = std::ranges::find(metadata.build_ids, path, &perf::BuildIdEntry::path);
    const BuildId id = listed != metadata.build_ids.end() ? listed->id : BuildId();
    if (first_ids_.emplace(path, id).first->second != id) {
      mmap.type = perf::RecordType::kMmap2;
      mmap.misc |= perf::kMiscMmapBuildId;
      mmap.build_id = id.empty() ? BuildId(Blob(BuildId::kMaxSize, 0xff)) : id;
    } else if (const auto renamed = new_paths_.find(path); renamed != new_paths_.end()) {
      mmap.path = renamed->second;
    }
  }
  perf::WriteRecord(mmap, attr, writer_->records());
}

Result<> WindowJoiner::Finish() {
  TRY(writer_->Finish());
  return AppendTrailer(joined_, output_fd_);
}

}  // namespace unwindfs::profile
