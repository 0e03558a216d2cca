#include "convert/profile/metric_sources.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "convert/base/cursor.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/sideband.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

// Tells which ring buffer a record came through, or at worst splits one buffer into several, which
// only widens the windows.
class RingBuffers {
 public:
  explicit RingBuffers(const perf::Metadata& metadata) {
    for (const perf::Event& event : metadata.events) {
      has_cpus_ = has_cpus_ && event.attr.Samples(perf::kSampleCpu);
      // perf opens each event on one CPU after another, and lists its ids in that order.
      for (size_t at = 0; at < event.ids.size(); ++at) positions_[event.ids[at]] = at;
    }
  }

  uint32_t Of(const perf::SampleId& id) const {
    if (has_cpus_) return id.cpu;
    const auto found = positions_.find(id.id);
    return found != positions_.end() ? found->second : id.tid;
  }

 private:
  bool has_cpus_ = true;
  absl::flat_hash_map<uint64_t, uint32_t> positions_;
};

struct SwitchSurvey {
  bool has_records = false;
  bool is_cpu_wide = false;
  std::vector<LossWindows::Window> losses;
  uint64_t start_ns = UINT64_MAX;
  uint64_t end_ns = 0;
  absl::flat_hash_set<uint32_t> sampled_tids;

  void Cover(uint64_t time_ns) {
    if (time_ns == 0 || perf::IsDummyTime(time_ns)) return;
    start_ns = std::min(start_ns, time_ns);
    end_ns = std::max(end_ns, time_ns);
  }
};

// A LOST record can come long after the loss, and after records of other CPUs that follow the loss,
// so the windows must be known before any time is counted.
Result<SwitchSurvey> SurveySwitches(int view_fd, const perf::Metadata& metadata) {
  SwitchSurvey survey;
  const RingBuffers rings(metadata);
  absl::flat_hash_map<uint32_t, uint64_t> last_ns;
  const auto on_sample = [&](size_t /*event*/, const perf::Sample& sample) -> Result<> {
    last_ns[rings.Of(sample)] = sample.time_ns;
    survey.Cover(sample.time_ns);
    survey.sampled_tids.insert(sample.tid);
    return {};
  };
  const auto on_other = [&](const perf::Record& record, const perf::Attr& attr) -> Result<> {
    // Without a time it is perf's own: what was there at the start, or a total at the end.
    if (record.time_ns == 0) return {};
    survey.Cover(record.time_ns);
    const perf::SampleId id = TRY(perf::SplitSampleId(record, attr)).id;
    const uint64_t previous_ns = std::exchange(last_ns[rings.Of(id)], record.time_ns);
    if (record.type == perf::RecordType::kLost) {
      survey.losses.push_back({previous_ns, record.time_ns});
    }
    survey.is_cpu_wide |= record.type == perf::RecordType::kSwitchCpuWide;
    survey.has_records |= survey.is_cpu_wide || record.type == perf::RecordType::kSwitch;
    return {};
  };
  TRY(ReadView(view_fd, {.on_sample = on_sample, .on_other = on_other}));
  return survey;
}

// As with `perf record -C`. A thread that runs on one of the others would seem to be waiting.
bool LeavesOutCpus(const perf::Metadata& metadata, const perf::Event& event) {
  const auto table = metadata.tables.find(perf::Feature::kNrCpus);
  if (table == metadata.tables.end() || event.ids.empty()) return false;
  Cursor in(table->second);
  const uint32_t available = in.U32();
  return event.ids.size() < std::min(available, in.U32());
}

// A member of a group that is sampled through its leader has the leader's stacks.
bool TakesItsOwnSamples(const perf::Attr& attr) {
  return !attr.Samples(perf::kSampleRead) || attr.sample_period != 0;
}

// Gives what is lacking, if anything.
Result<std::string_view> UseSwitches(int view_fd, const perf::Metadata& metadata,
                                     MetricSources& sources) {
  std::string_view lack = "has no stacks taken at context switches";
  std::vector<size_t> usable;
  bool asks_for_records = false;
  for (size_t index = 0; index < metadata.events.size(); ++index) {
    const perf::Event& event = metadata.events[index];
    asks_for_records |= event.attr.Has(kAttrContextSwitch);
    if (KindOf(event) != EventKind::kSwitches || !TakesItsOwnSamples(event.attr)) continue;
    if (event.attr.Has(kAttrExcludeKernel) && event.attr.type != perf::kTypeTracepoint) {
      lack =
          "leaves out the kernel, where threads switch (to include it, be root or lower "
          "kernel.perf_event_paranoid to 1)";
    } else if (!event.attr.Samples(perf::kSampleTime) || !event.attr.Samples(perf::kSampleTid)) {
      lack = "has no times";
    } else {
      usable.push_back(index);
    }
  }
  if (usable.empty()) return lack;

  SwitchSurvey survey = TRY(SurveySwitches(view_fd, metadata));
  if (!survey.has_records && !asks_for_records) return "has no switch records";
  if (survey.is_cpu_wide && LeavesOutCpus(metadata, metadata.events[usable[0]])) {
    return "covers only some of the CPUs";
  }
  for (const size_t index : usable) sources.roles[index] = MetricRole::kSwitchStack;
  sources.has_off_cpu = sources.uses_switch_records = true;
  sources.losses = LossWindows(std::move(survey.losses));
  sources.start_ns = std::min(survey.start_ns, survey.end_ns);
  sources.end_ns = survey.end_ns;
  sources.is_cpu_wide = survey.is_cpu_wide;
  const perf::Attr& attr = metadata.events[usable[0]].attr;
  if (survey.is_cpu_wide && attr.sample_period == 1 && !attr.Has(perf::kAttrFreq)) {
    sources.only_tids = std::move(survey.sampled_tids);
  }
  return "";
}

// One clock, or else cycles, of which a hybrid CPU has an event for each kind of core.
void UseCpuEvents(const perf::Metadata& metadata, MetricSources& sources) {
  std::vector<size_t> chosen;
  for (size_t index = 0; index < metadata.events.size(); ++index) {
    const perf::Event& event = metadata.events[index];
    if (KindOf(event) != EventKind::kCpu) continue;
    if (CountsTime(event.attr)) {
      chosen = {index};
      break;
    }
    const bool gives_time = sources.uses_switch_records || SampleIntervalNs(event.attr) != 0;
    if (gives_time) chosen.push_back(index);
  }
  for (const size_t index : chosen) sources.roles[index] = MetricRole::kRunningStack;
  sources.has_wall = !chosen.empty();
  sources.lack = sources.has_wall ? "" : "has no samples that tell where running threads were";
}

}  // namespace

LossWindows::LossWindows(std::vector<Window> windows) {
  std::ranges::sort(windows, {}, &Window::start_ns);
  for (const Window& window : windows) {
    if (!windows_.empty() && window.start_ns < windows_.back().end_ns) {
      windows_.back().end_ns = std::max(windows_.back().end_ns, window.end_ns);
    } else if (window.start_ns < window.end_ns) {
      windows_.push_back(window);
    }
  }
}

uint64_t LossWindows::WholeUntil(uint64_t from_ns, uint64_t to_ns) const {
  const auto next = std::ranges::upper_bound(windows_, from_ns, {}, &Window::end_ns);
  return next == windows_.end() ? to_ns : std::min(to_ns, std::max(from_ns, next->start_ns));
}

Result<MetricSources> FindMetricSources(int view_fd, const perf::Metadata& metadata) {
  MetricSources sources{.roles = std::vector<MetricRole>(metadata.events.size())};
  sources.lack = TRY(UseSwitches(view_fd, metadata, sources));
  for (size_t index = 0; index < metadata.events.size() && !sources.has_off_cpu; ++index) {
    if (KindOf(metadata.events[index]) != EventKind::kOffCpuTime) continue;
    sources.roles[index] = MetricRole::kBlockedTime;
    sources.has_off_cpu = true;
  }
  if (sources.has_off_cpu) UseCpuEvents(metadata, sources);
  return sources;
}

}  // namespace unwindfs::profile
