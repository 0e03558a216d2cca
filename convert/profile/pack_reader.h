// Reads a pack or a bundle into memory. They come from strangers: call this in the sandbox. No path
// in one is ever opened, and no link is followed.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "convert/profile/bundle_files.h"

namespace unwindfs::profile {

// Of what is unpacked.
struct PackLimits {
  uint64_t view_bytes = uint64_t{4} << 30;
  uint64_t other_bytes = uint64_t{1} << 30;  // Of all other files and all paths, together.
  uint64_t entries = 1'000'000;
};

struct PackContents {
  UniqueFd view;                      // A memory file. A bundle has none.
  std::optional<BundleFiles> bundle;  // From `symbols/`, or from a bundle that was packed whole.
  BundleFiles others;
  uint64_t named_owners = 0;  // Entries whose header has a user's name.
};

// `fd` is a tar file, with or without zstd, or a directory where one was unpacked. Nothing if it
// is neither. Its position does not matter.
Result<std::optional<PackContents>> ReadPack(int fd, const PackLimits& limits = {});

// The same for what must be a bundle, or hold one.
Result<BundleFiles> ReadBundleFiles(int fd);

}  // namespace unwindfs::profile
