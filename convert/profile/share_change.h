// Finds the step of time from which a share is clearly different.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "convert/profile/top_table.h"

namespace unwindfs::profile {

// The share is `selected` in `all`. Of several changes it gives the clearest. Chance gives one in
// under 1 steady series of 100. It takes dozens of steps to allow as well for a share that wavers
// by more than sampling makes it.
std::optional<size_t> FindShareChange(std::span<const TimeStep> steps);

}  // namespace unwindfs::profile
