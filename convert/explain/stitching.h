// What stitching gained, how far to trust it, and what it would gain.
#pragma once

#include <string>
#include <vector>

#include "convert/profile/report.h"

namespace unwindfs::explain {

// Whole lines. Empty when no frame was inferred.
std::string StitchingText(const profile::Report& report);
std::vector<std::string> StitchingAdvice(const profile::Report& report);

}  // namespace unwindfs::explain
