// Finds the names of a view's frames. This is the one place that goes back from a view's pids,
// addresses and paths to those that were recorded, and the one that applies the policy to names.
#pragma once

#include "convert/binary/search.h"
#include "convert/pipeline/view_notes.h"
#include "convert/profile/names.h"
#include "convert/profile/profile.h"
#include "convert/symbols/kernel_names.h"
#include "convert/symbols/stored_names.h"

namespace unwindfs::pipeline {

struct NamingOptions {
  binary::BinarySearch search;
  symbols::KallsymsFile kallsyms;  // Checked before use.
  unsigned threads = 1;
};

// Uses the names that are in `stored`, and adds those that it has to look up.
profile::Names NameFrames(const profile::Profile& profile, const ViewNotes& notes,
                          const NamingOptions& options, symbols::StoredNames& stored);

}  // namespace unwindfs::pipeline
