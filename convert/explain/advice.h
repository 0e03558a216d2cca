// What a user can do about the chains that stopped short.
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

}  // namespace unwindfs::explain
