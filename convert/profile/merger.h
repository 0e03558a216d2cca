// Sums profiles into one that the exports of stacks can write. It has no view behind it, and holds
// only the threads, places and names of the stacks that were added.
//
// A place is one location only if it has the same names in both profiles, so each stack reads as it
// did in its own. That stacks of two builds are the same shows when their names are compared.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "convert/profile/profile.h"
#include "convert/profile/stack_summer.h"

namespace unwindfs::profile {

class ProfileMerger {
 public:
  ProfileMerger() = default;
  ProfileMerger(const ProfileMerger&) = delete;
  ProfileMerger& operator=(const ProfileMerger&) = delete;

  // Those that it has already must come first, and keep their totals. The others have none yet.
  void SetEvents(const std::vector<EventTotals>& events);
  // `event_of` says for each of the profile's events which it counts as here, if any.
  // The threads of a base are marked, and kept apart from the others. It adds to no total.
  void Add(const Profile& profile, const std::vector<std::optional<size_t>>& event_of,
           bool is_base = false);

  const Profile& profile() const { return merged_; }
  Profile Take() { return std::move(merged_); }  // Nothing may be added afterwards.

 private:
  void AddTimesAndHosts(const Profile& profile);
  uint32_t ModuleOf(const Module& module);
  LocationId LocationOf(uint32_t module, const Location& location);

  Profile merged_;
  size_t added_ = 0;
  StackSummer summer_{merged_};
  absl::flat_hash_map<std::string, uint32_t> modules_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, std::string, std::string, std::string, bool>,
                      uint32_t>
      threads_;
  // By module and offset.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, std::vector<LocationId>> locations_;
};

}  // namespace unwindfs::profile
