// Reads the names that releases 1.0 and 1.1 stored in a bundle beside a view. In version 1 the
// files for perf are all there is. Version 2 adds .manifest:
//
//   "unwindfs profile" | u64 XXH3 of the rest | a protocol buffer: Manifest
#pragma once

#include <array>
#include <optional>

#include "convert/base/result.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

struct Manifest {
  uint32_t version = 0;
  std::array<uint64_t, 2> view{};  // XXH3-128 of all of the view's bytes.
  uint64_t files_checksum = 0;     // Unused: tools that copy a bundle change its links.
  Report report;
  EncodedNames names;
};
UNWINDFS_FIELDS(Manifest, version, view, files_checksum, report, names)

// Nothing for a bundle that has none.
Result<std::optional<Manifest>> ReadManifest(const BundleFiles& files);

// Adds the bundle's names to those of its view, and gives the manifest's report to a view that has
// none. False if the bundle is another view's. Errors name neither file.
Result<bool> TakeBundle(const BundleFiles& files, Profile& profile);

}  // namespace unwindfs::profile
