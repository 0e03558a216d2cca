// What a user can do about the frames that have no name.
#pragma once

#include <string>
#include <vector>

#include "convert/explain/name_coverage.h"
#include "convert/profile/report.h"

namespace unwindfs::explain {

// One line: "12% of frames have no name.". Empty when there are no frames.
std::string UnnamedFramesText(const NameCoverage& coverage);

// One sentence each, the one that concerns the most frames first.
std::vector<std::string> NameAdvice(const profile::Report& report, const NameCoverage& coverage);

}  // namespace unwindfs::explain
