// Gives a new view its names. This is the one place that goes back from a view's pids, addresses
// and paths to those that were recorded, and the one that applies the anonymous policy to names.
#pragma once

#include "convert/base/result.h"
#include "convert/pipeline/convert.h"
#include "convert/profile/profile.h"
#include "convert/symbols/stored_names.h"
#include "convert/symbols/symbolizer.h"

namespace unwindfs::pipeline {

struct NamingOptions {
  int recorded_kallsyms_fd = -1;  // If there is none, the running kernel's is tried.
  unsigned threads = 1;
  symbols::Lookups lookups = symbols::Lookups::kNames;
  symbols::NamingProgress on_progress;
};

// Both leave the profile with the names of the addresses that it hits, and no others.

// Uses the names that are in `stored`, and adds to those what it has to look up.
Result<> NameFromBinaries(profile::Profile& profile, const Conversion& conversion,
                          const NamingOptions& options, symbols::StoredNames& stored);

// `names` are those of the profile that this one was made from, to which `origins` lead back.
Result<> NameFromProfile(profile::Profile& profile, const profile::Names& names,
                         const sanitize::Origins& origins);

}  // namespace unwindfs::pipeline
