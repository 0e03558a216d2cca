#include "convert/profile/view_reader.h"

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>
#include <linux/perf_event.h>

#include <utility>

#include "convert/base/text.h"
#include "convert/perfdata/read_format.h"
#include "convert/perfdata/recording.h"

namespace unwindfs::profile {
namespace {

Result<perf::RecordingFiles> ReopenView(int view_fd) {
  perf::RecordingFiles files{.name = "view", .main = UniqueFd(fcntl(view_fd, F_DUPFD_CLOEXEC, 0))};
  if (!files.main || lseek(files.main.get(), 0, SEEK_SET) < 0) {
    return FailErrno("cannot read the view");
  }
  return files;
}

// Turns the running counts of PERF_SAMPLE_READ into samples, as perf's deliver_sample_value does.
class CounterSplitter {
 public:
  explicit CounterSplitter(const perf::Metadata& metadata) {
    for (size_t event = 0; event < metadata.events.size(); ++event) {
      for (const uint64_t id : metadata.events[event].ids) counters_[id].event = event;
    }
  }

  Result<> Split(perf::Sample sample, perf::ReadFormat format, const ViewVisitor& visitor) {
    for (size_t i = 0; i < format.CounterCount(sample.read); ++i) {
      const auto counter = counters_.find(sample.read[format.IdIndex(i)]);
      if (counter == counters_.end()) continue;
      const uint64_t value = sample.read[format.ValueIndex(i)];
      sample.id = counter->first;
      sample.period = value - std::exchange(counter->second.value, value);
      if (sample.period != 0) TRY(visitor.on_sample(counter->second.event, sample));
    }
    return {};
  }

 private:
  struct Counter {
    size_t event = 0;
    uint64_t value = 0;
  };
  absl::flat_hash_map<uint64_t, Counter> counters_;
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
  return view.ForEach([&](const perf::Record& record) -> Result<> {
    if (!perf::IsKernelRecord(record.type)) return {};
    const perf::Attr& attr = metadata.events[record.event].attr;
    if (record.type != perf::RecordType::kSample) return visitor.on_other(record, attr);
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    const perf::ReadFormat format(attr.read_format);
    if (attr.Samples(perf::kSampleRead) && format.has_ids()) {
      return counters.Split(sample, format, visitor);
    }
    if (!attr.Samples(perf::kSamplePeriod)) {
      sample.period = attr.Has(perf::kAttrFreq) || attr.sample_period == 0 ? 1 : attr.sample_period;
    }
    return visitor.on_sample(record.event, sample);
  });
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
