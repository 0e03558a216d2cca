#include "convert/profile/view_reader.h"

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <utility>

#include "convert/base/text.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/read_format.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/sideband.h"

namespace unwindfs::profile {
namespace {

Result<perf::RecordingFiles> ReopenView(int view_fd) {
  perf::RecordingFiles files{.name = "view", .main = UniqueFd(fcntl(view_fd, F_DUPFD_CLOEXEC, 0))};
  if (!files.main) return FailErrno("cannot read the view");
  return files;
}

// Turns the running counts of PERF_SAMPLE_READ into samples, as perf's deliver_sample_value does.
class CounterSplitter {
 public:
  explicit CounterSplitter(const perf::Metadata& metadata) {
    for (size_t event = 0; event < metadata.events.size(); ++event) {
      for (const uint64_t id : metadata.events[event].ids) events_[id] = event;
    }
  }

  Result<> Split(perf::Sample sample, const perf::Attr& attr, const ViewVisitor& visitor) {
    const perf::ReadFormat format(attr.read_format);
    const bool is_per_thread = CountsByThread(attr);
    Counts& counts = is_per_thread ? thread_counts_[sample.tid] : shared_counts_;
    for (size_t i = 0; i < format.CounterCount(sample.read); ++i) {
      const auto event = events_.find(sample.read[format.IdIndex(i)]);
      if (event == events_.end()) continue;
      const uint64_t value = sample.read[format.ValueIndex(i)];
      uint64_t& last = counts[event->first];
      if (value < last) {
        if (!is_per_thread) continue;  // It came late, and a later sample has had its share.
        last = 0;                      // A new thread has the tid, and its FORK record was lost.
      }
      sample.id = event->first;
      sample.period = value - std::exchange(last, value);
      if (sample.period != 0) TRY(visitor.on_sample(event->second, sample));
    }
    return {};
  }

  Result<> Apply(const perf::Record& record, const perf::Attr& attr) {
    if (record.type == perf::RecordType::kFork && !thread_counts_.empty()) {
      thread_counts_.erase(TRY(perf::ParseTask(record, attr)).tid);
    }
    return {};
  }

 private:
  using Counts = absl::flat_hash_map<uint64_t, uint64_t>;  // By id.

  absl::flat_hash_map<uint64_t, size_t> events_;  // By id.
  Counts shared_counts_;
  absl::flat_hash_map<uint32_t, Counts> thread_counts_;
};

}  // namespace

Result<perf::Metadata> ReadViewMetadata(int view_fd) {
  const perf::RecordingFiles files = TRY(ReopenView(view_fd));
  return TRY(perf::Recording::Open(files)).metadata();
}

Result<> ReadView(int view_fd, const ViewVisitor& visitor) {
  const perf::RecordingFiles files = TRY(ReopenView(view_fd));
  perf::Recording view = TRY(perf::Recording::Open(files));
  const perf::Metadata& metadata = view.metadata();
  CounterSplitter counters(metadata);
  uint64_t last_sample_ns = 0;
  uint64_t last_record_ns = 0;
  return view.ForEach([&](const perf::Record& record) -> Result<> {
    if (!perf::IsKernelRecord(record.type)) return {};
    const perf::Attr& attr = metadata.events[record.event].attr;
    if (record.type != perf::RecordType::kSample) {
      if (!perf::IsDummyTime(record.time_ns))
        last_record_ns = std::max(last_record_ns, record.time_ns);
      TRY(counters.Apply(record, attr));
      return visitor.on_other(record, attr);
    }
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    if (perf::IsDummyTime(sample.time_ns)) {
      sample.time_ns = last_sample_ns != 0 ? last_sample_ns : last_record_ns;
    }
    last_sample_ns = sample.time_ns;
    if (attr.Samples(perf::kSampleRead) && perf::ReadFormat(attr.read_format).has_ids()) {
      return counters.Split(sample, attr, visitor);
    }
    if (!attr.Samples(perf::kSamplePeriod)) {
      sample.period = attr.Has(perf::kAttrFreq) || attr.sample_period == 0 ? 1 : attr.sample_period;
    }
    return visitor.on_sample(record.event, sample);
  });
}

Result<> ReadViewRecords(int view_fd, const std::function<Result<>(const perf::Record&)>& visit) {
  const perf::RecordingFiles files = TRY(ReopenView(view_fd));
  return TRY(perf::Recording::Open(files)).ForEach(visit);
}

bool CountsByThread(const perf::Attr& attr) {
  return attr.Has(perf::kAttrInherit) && attr.Samples(perf::kSampleTid);
}

std::string EventName(const perf::Event& event) {
  if (!event.name.empty()) return EscapedText(event.name);
  if (CountsTime(event.attr)) {
    return event.attr.config == PERF_COUNT_SW_CPU_CLOCK ? "cpu-clock" : "task-clock";
  }
  if (event.attr.type == perf::kTypeHardware && event.attr.config == PERF_COUNT_HW_CPU_CYCLES) {
    return "cycles";
  }
  return fmt::format("event-{}-{:#x}", event.attr.type, event.attr.config);
}

bool CountsTime(const perf::Attr& attr) {
  return attr.type == perf::kTypeSoftware &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

}  // namespace unwindfs::profile
