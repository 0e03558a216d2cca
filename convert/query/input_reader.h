// Opens one input of a query as a profile, by the shortest way, unless its time rules it out.
#pragma once

#include <optional>

#include "convert/profile/bundle.h"
#include "convert/query/query.h"

namespace unwindfs::query {

struct OpenedInput {
  profile::SampleTimes times;
  UniqueFd view;           // None if it is outside the selection's time.
  profile::Bundle bundle;  // It has a report.
};

// An error with an empty message is one that QueryFiles::open met.
Result<OpenedInput> OpenProfile(const Query& query, const profile::Selection& selection,
                                const QueryFiles& files, uint32_t input);

// With its names, and the stacks in the selection's time. Its events' totals are of all time.
Result<profile::Profile> ReadStacks(const OpenedInput& input, const profile::Selection& selection);

}  // namespace unwindfs::query
