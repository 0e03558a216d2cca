// A view's samples, summed by thread and stack, with the names of their frames.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/kernel.h"
#include "convert/profile/locations.h"
#include "convert/profile/names.h"
#include "convert/profile/report.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::profile {

struct Thread {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string comm;  // Printable. A thread that takes a new name counts as another.
};

struct Totals {
  uint64_t samples = 0;
  uint64_t weight = 0;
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
  std::vector<Totals> events;
  uint64_t first_time_ns = 0;
  uint64_t last_time_ns = 0;
  Names names;  // What Location::names points into.

  // Leaf first.
  std::span<const LocationId> FramesOf(const StackTotals& stack) const {
    return std::span(frames).subspan(stack.first_frame, stack.depth);
  }
};

enum class ProfileDetail {
  kLocations,  // Leaves out the threads and stacks.
  kStacks,
};

// Reads the view. Location::names stay null.
Result<Profile> ReadProfile(int view_fd, const Report& report, ProfileDetail detail);

// The event of that name, or with an empty name the first that has samples.
Result<size_t> ChooseEvent(const Profile& profile, std::string_view name);

}  // namespace unwindfs::profile
