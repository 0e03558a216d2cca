// A bundle: for `perf --buildid-dir`, the symbols that were hit. The layout is in
// profile/bundle_files.h.
#pragma once

#include <string_view>

#include "convert/export/packed_tree.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

// The profile has its locations.
profile::BundleFiles BundleOf(const profile::Profile& profile);

// Each of the bundle's paths gets `prefix` before it.
Result<> AddBundle(const profile::BundleFiles& files, std::string_view prefix, TreeSink& tree);

}  // namespace unwindfs::exports
