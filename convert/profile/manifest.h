// The file of a bundle that exports are made from. Users keep it, so every later release reads it.
//
//   "unwindfs profile" | u64 XXH3 of the rest | a protocol buffer: Manifest
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/names.h"
#include "convert/profile/report.h"

namespace unwindfs::profile {

inline constexpr uint32_t kBundleVersion = 2;

using ViewDigest = std::array<uint64_t, 2>;  // XXH3-128 of all of a view's bytes.

struct Manifest {
  uint32_t version = kBundleVersion;
  ViewDigest view{};
  uint64_t files_checksum = 0;  // Of the bundle's other files. zstd's own is optional.
  Report report;
  EncodedNames names;
};
UNWINDFS_FIELDS(Manifest, version, view, files_checksum, report, names)

Result<ViewDigest> DigestOfView(int view_fd);

// `files` must be complete but for the manifest.
void AddManifest(Manifest manifest, BundleFiles& files);

// Nothing for a bundle of version 1. Checks the other files against it, and that its names decode.
Result<std::optional<Manifest>> ReadManifest(const BundleFiles& files);

}  // namespace unwindfs::profile
