// A view's samples, summed by thread and stack, with the names of their frames.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/amount.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/kernel.h"
#include "convert/profile/locations.h"
#include "convert/profile/metric_sources.h"
#include "convert/profile/names.h"
#include "convert/profile/report.h"
#include "convert/profile/sample_walk.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::profile {

struct Thread {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;      // Printable. A thread that takes a new name counts as another.
  bool is_base = false;  // In a profile that was merged with the one that it is compared with.
};

struct Totals {
  uint64_t samples = 0;
  uint64_t weight = 0;
};

// An event, or a metric.
struct EventTotals : Totals {
  std::string name;  // Printable, and never empty.
  Unit unit = Unit::kCount;
  EventKind kind = EventKind::kOther;
  uint64_t interval_ns = 0;  // Between samples, if it was given a frequency.

  bool is_empty_dummy() const { return kind == EventKind::kDummy && samples == 0; }
  bool tells_cpu_time() const {
    return kind == EventKind::kCpu && (unit == Unit::kNanoseconds || interval_ns != 0);
  }
};

// The samples of one event in one thread with one stack.
struct StackTotals : Totals {
  uint32_t event = 0;
  uint32_t thread = 0;
  uint32_t depth = 0;
  size_t first_frame = 0;
  uint32_t inferred = 0;  // How many of the outermost frames were stitched on from other samples.
  bool is_cut = false;    // Its outermost frame is no root.
};

// Everything in it is in order of first appearance. But for the names, it is as the view has it.
struct Profile {
  perf::Metadata metadata;
  sanitize::Policy policy = sanitize::Policy::kStandard;
  RecordedKernel kernel;
  LocationTable table;
  std::vector<Thread> threads;
  std::vector<StackTotals> stacks;
  std::vector<LocationId> frames;
  // The view's. With its stacks, then the metrics that it allows, and its hybrid events.
  std::vector<EventTotals> events;
  std::map<size_t, size_t> hybrid_of;  // From an event of one kind of core to that of them all.
  MetricSources metrics;
  std::set<std::string> hosts;  // Printable. Empty when the view does not say.
  uint64_t first_time_ns = 0;
  uint64_t last_time_ns = 0;
  std::optional<int64_t> start_wall_ns;  // The time of day at `first_time_ns`.
  Names names;                           // What Location::names points into.

  uint64_t duration_ns() const { return last_time_ns - first_time_ns; }
  // Leaf first.
  std::span<const LocationId> FramesOf(const StackTotals& stack) const {
    return std::span(frames).subspan(stack.first_frame, stack.depth);
  }
};

// On the samples' own clock.
struct TimeRange {
  uint64_t from_ns = 0;
  uint64_t to_ns = UINT64_MAX;

  bool Contains(uint64_t time_ns) const {
    return from_ns <= time_ns && (time_ns < to_ns || to_ns == UINT64_MAX);
  }
};

enum class ProfileDetail {
  kLocations,  // Leaves out the threads and stacks.
  kStacks,
};

// Reads the view. Location::names stay null. The events' totals are of all time, and the stacks of
// `range`.
Result<Profile> ReadProfile(int view_fd, const Report& report, ProfileDetail detail,
                            TimeRange range = {}, CodeChanges changes = {});

// Visits the samples of each of the profile's events, so some twice. `view_fd` is its own view.
Result<> WalkEvents(int view_fd, Profile& profile, const SampleVisitor& visit);

// The event or metric of that name, or with an empty name the first that has samples.
Result<size_t> ChooseEvent(const Profile& profile, std::string_view name);
// Of the events that tell CPU time, the one with the most samples.
std::optional<size_t> CpuEvent(const Profile& profile);

}  // namespace unwindfs::profile
