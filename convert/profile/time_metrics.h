// Works out the metrics off-cpu and wall, as further samples whose periods are nanoseconds.
//
//   CPU sample   switch's sample, switch out          switch in   CPU sample
//   ----+--------------------+-+...........................+----------+----
//       '------- running ------'------- off-cpu -----------'- running '
//
// Time off the CPU goes to the stack that was taken at the switch. Running time goes to the
// thread's next CPU sample. A thread that perf found running counts from the start of the
// recording, and a wait that has not ended counts up to its end. Time counts only as long as no
// record can have been lost.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/profile/metric_sources.h"
#include "convert/profile/sample_walk.h"

namespace unwindfs::profile {

class TimeMetrics {
 public:
  // The samples of off-cpu are of the event that follows the view's last, and wall's of the next.
  TimeMetrics(const perf::Metadata& metadata, const MetricSources& sources, LocationTable& table,
              const SampleVisitor& emit)
      : metadata_(metadata), sources_(sources), table_(table), emit_(emit) {}

  Result<> AddSample(const LocatedSample& located);
  Result<> AddRecord(const perf::Record& record, const perf::Attr& attr, const CommLookup& comm_of);
  Result<> Finish();

 private:
  // What is kept of a sample.
  struct HeldStack {
    std::vector<LocationId> frames;
    uint32_t inferred = 0;
    std::optional<uint64_t> ordinal;
  };
  struct ThreadTime {
    perf::SampleId id;  // Of its latest record.
    std::string comm;
    TaskState state = TaskState::kNone;  // Since that record.
    uint64_t unsampled_ns = 0;           // Running time that no sample has taken yet.
    HeldStack at_switch;
    // It is known only from perf's description, so its first record tells what it has been doing.
    bool is_unseen = false;
    bool is_new = false;      // It has yet to run, and perf may not be following it.
    bool has_exited = false;  // It still leaves its CPU once more.
  };

  static HeldStack Hold(const LocatedSample& located);
  bool IsTimed(uint32_t tid) const;
  Result<> AddDescription(const perf::Record& record, const perf::Attr& attr);
  void AddFoundBlocked(const LocatedSample& located);
  // Moves the thread on to a record that shows it running. False if some of the time is unknown.
  bool RunUntil(ThreadTime& thread, const perf::SampleId& id, std::string_view comm) const;
  Result<> AddRunningSample(const LocatedSample& located);
  Result<> AddWithoutSwitchRecords(const LocatedSample& located, MetricRole role);
  Result<> SwitchIn(const perf::SampleId& id, std::string_view comm);
  void SwitchOut(const perf::SampleId& id, std::string_view comm, TaskState state);
  // If the thread is off its CPU, counts the time since it left.
  Result<> WaitUntil(ThreadTime& thread, uint64_t time_ns);
  Result<> EndThread(uint32_t tid);
  // With a state, that is the innermost frame.
  Result<> Emit(const perf::SampleId& id, std::string_view comm, const HeldStack& stack,
                TaskState state, uint64_t length_ns);

  const perf::Metadata& metadata_;
  const MetricSources& sources_;
  LocationTable& table_;
  const SampleVisitor& emit_;
  absl::flat_hash_map<uint32_t, ThreadTime> threads_;  // By tid.
  // Of the processes that perf described: those of which it gave a thread, and those with code.
  absl::flat_hash_set<uint32_t> described_pids_;
  absl::flat_hash_set<uint32_t> mapped_pids_;
  std::vector<LocationId> frames_;
};

}  // namespace unwindfs::profile
