// What a user can do about the chains that stopped short, and the frames that have no name.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/explain/name_coverage.h"
#include "convert/profile/report.h"

namespace unwindfs::explain {

// The samples that had a user stack to unwind. Shares are of these.
uint64_t StackCount(const profile::Report& report);

// Whether so many are enough to have a line of their own.
bool Matters(uint64_t stacks, const profile::Report& report);

// "41%", "0.3%" or "<0.1%". Only all of them is "100%".
std::string ShareText(uint64_t count, uint64_t total);

// Whether chains were cut short for want of this library's binary.
bool IsMissed(const profile::LibraryReport& library);

// One sentence each: the few causes that concern the most stacks, and then those on names.
std::vector<std::string> Advice(const profile::Report& report, const NameCoverage& coverage = {});

// One line: "12% of frames have no name.". Empty when there are no frames.
std::string UnnamedFramesText(const NameCoverage& coverage);

// One sentence each, the one that concerns the most frames first.
std::vector<std::string> NameAdvice(const profile::Report& report, const NameCoverage& coverage);

// What stitching gained, in whole lines. Empty when no frame was inferred.
std::string StitchingText(const profile::Report& report);
std::vector<std::string> StitchingAdvice(const profile::Report& report);

}  // namespace unwindfs::explain
