// A profile: a view, which is a perf.data with callchains and no stacks, and the names of its
// frames. open.h makes one of a file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/amount.h"
#include "convert/profile/event_kind.h"
#include "convert/profile/kernel.h"
#include "convert/profile/locations.h"
#include "convert/profile/metric_sources.h"
#include "convert/profile/names.h"
#include "convert/profile/profile_id.h"
#include "convert/profile/report.h"
#include "convert/profile/sample_walk.h"
#include "convert/profile/worth.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::profile {

// A thread that takes a new name, or moves to another cgroup, counts as another. The texts are
// printable.
struct Thread {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;
  std::string host;      // Empty if it was not recorded or is hidden, as is the cgroup.
  std::string cgroup;    // Its path, such as "/system.slice/shopd.service".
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

// One sample of an event or a metric.
struct SampleEntry {
  uint32_t stack = 0;
  uint32_t ordinal = 0;  // Of the view's sample that it has its frames from.
  uint64_t time_ns = 0;
  uint64_t weight = 0;
};

struct Profile {
  // What its file holds. One that was merged from others has no file.
  UniqueFd view;
  uint64_t view_bytes = 0;  // Of the perf.data, without the trailer.
  perf::Metadata metadata;
  ProfileId id;
  Report report;
  Names names;             // What Location::names points into.
  bool has_names = false;  // False if they were left out, with names=off.
  std::string damage;      // Why its trailer or its bundle cannot be used.

  // The rest is from ReadSamples, in order of first appearance.
  RecordedKernel kernel;
  LocationTable table;
  std::vector<Thread> threads;
  std::vector<StackTotals> stacks;
  std::vector<LocationId> frames;
  std::vector<SampleEntry> samples;
  // The view's. With its stacks, then the metrics that it allows, and its hybrid events.
  std::vector<EventTotals> events;
  std::map<size_t, size_t> hybrid_of;  // From an event of one kind of core to that of them all.
  MetricSources metrics;
  std::set<std::string> hosts;  // Printable. Empty when the view does not say.
  uint64_t first_time_ns = 0;
  uint64_t last_time_ns = 0;
  std::optional<int64_t> start_wall_ns;  // The time of day at `first_time_ns`.

  // A bundle of version 1 has none.
  bool has_report() const { return report.view_bytes != 0; }
  uint64_t duration_ns() const { return last_time_ns - first_time_ns; }
  // Leaf first.
  std::span<const LocationId> FramesOf(const StackTotals& stack) const {
    return std::span(frames).subspan(stack.first_frame, stack.depth);
  }
  TaskState StateOf(const StackTotals& stack) const {
    if (stack.depth == 0) return TaskState::kNone;
    return table.modules[table.locations[frames[stack.first_frame]].module].task_state;
  }
};

// By its header. Printable, and empty if it was not recorded or is hidden.
std::string HostOf(const Profile& profile);
bool HasCgroups(const Profile& profile);

// For a profile that has its stacks: of one sample of a stack, and of all that it has.
Worth WorthOf(const Profile& profile, const StackTotals& stack);
Worth WorthOf(const Profile& profile);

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
  kSamples,  // Also which stack each sample has.
};

// Reads the view, afresh each time, and gives its locations their names. The events' totals are of
// all time, and the stacks of `range`.
Result<> ReadSamples(Profile& profile, ProfileDetail detail, TimeRange range = {});

// Visits the samples of each of the profile's events, so some twice. `view_fd` is its own view.
Result<> WalkEvents(int view_fd, Profile& profile, const SampleVisitor& visit);

// The event or metric of that name, or with an empty name the first that has samples.
Result<size_t> ChooseEvent(const Profile& profile, std::string_view name);
// Of the events that tell CPU time, the one with the most samples.
std::optional<size_t> CpuEvent(const Profile& profile);

}  // namespace unwindfs::profile
