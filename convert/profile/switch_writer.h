// Writes switch records that give a selected view the spans of its selection, and no other time.
//
// TimeMetrics counts a thread as running from one of its records to the next, unless the second is
// a switch in. So one of those goes before each record that follows time which is not selected.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

// A wait, or some running time, that a selection has left of a thread.
struct TimeSpan {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  TaskState state = TaskState::kRunning;
  // The sample that has a wait's stack, if it must be moved to the wait's start: it lies outside
  // the range, or what the thread did between the two is not selected.
  std::optional<uint32_t> moved_sample;
};

// For a profile that has the samples of a selection. Those of one thread do not overlap.
std::vector<TimeSpan> SelectedSpans(const Profile& profile);

class SwitchWriter {
 public:
  // Called before each switch out, to write the thread's name and the span's moved sample.
  using ShowThread =
      std::function<Result<>(const TimeSpan&, const perf::SampleId&, const perf::Attr&)>;

  SwitchWriter(const Profile& profile, const std::vector<TimeSpan>& spans, perf::ViewWriter& writer,
               ShowThread show_thread);

  // Writes what precedes a record of the whole view. The last call is for the greatest time.
  Result<> AdvanceTo(const perf::SampleId& id);
  // Call it before writing a record that shows the thread running.
  void Precede(const perf::SampleId& id);

 private:
  // In the order that they have at one time. The view's own records come after the first two.
  enum class Edge : uint8_t { kWaitEnds, kRunStarts, kWaitStarts, kRunEnds };
  struct Mark {
    uint64_t time_ns = 0;
    Edge edge = Edge::kWaitEnds;
    const TimeSpan* span = nullptr;
  };
  struct ThreadEdges {
    uint64_t written_ns = 0;  // The time of its latest record.
    uint64_t covered_ns = 0;  // The end of its latest span.
    uint32_t cpu = 0;
  };

  Result<> Write(const Mark& mark);
  void WriteSwitch(const perf::SampleId& id, uint16_t misc);

  perf::ViewWriter& writer_;
  const ShowThread show_thread_;
  const bool counts_running_;
  const perf::Event* event_ = nullptr;
  std::vector<Mark> marks_;
  size_t next_ = 0;
  absl::flat_hash_map<uint32_t, ThreadEdges> threads_;  // By tid.
};

}  // namespace unwindfs::profile
