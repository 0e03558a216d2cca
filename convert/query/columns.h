// Says which events of different profiles measure the same thing, and so may be added.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <string_view>
#include "convert/profile/profile.h"

namespace unwindfs::query {

// Both clocks are CPU time. Other events are the same but for how they were sampled: "cycles:P" and
// "cycles/freq=99/".
bool MeasureTheSame(const profile::EventTotals& a, const profile::EventTotals& b);

// The error for two inputs whose events do not.
Failure CannotBeAdded(std::string_view first_input, std::string_view first_event,
                      std::string_view input, std::string_view event);

// The column of each event that is wanted. Adds to `columns` those that none of them measures.
std::vector<std::optional<size_t>> AssignColumns(const std::vector<profile::EventTotals>& events,
                                                 const std::vector<bool>& is_wanted,
                                                 std::vector<profile::EventTotals>& columns);

}  // namespace unwindfs::query
