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

// "41%", "0.3%" or "<0.1%". Only all of them is "100%".
std::string ShareText(uint64_t count, uint64_t total);

// The text with each control character as '?'. Paths come from the recording, and go to terminals.
std::string Printable(std::string_view text);

// Whether chains were cut short for want of this library's binary.
bool IsMissed(const profile::LibraryReport& library);

// One sentence each, the one that concerns the most stacks first, and then those on names.
std::vector<std::string> Advice(const profile::Report& report, const NameCoverage& coverage = {});

}  // namespace unwindfs::explain
