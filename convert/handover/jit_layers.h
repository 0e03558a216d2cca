// perf reads JIT names only from /tmp/perf-PID.map, which has no times and is anybody's. So for
// perf each process's JIT code becomes a file with symbols. Functions that held the same addresses
// at different times go into further files, called layers, and a few bytes of the right one are
// mapped just before each sample that needs it.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "convert/base/result.h"
#include "convert/profile/profile.h"

namespace unwindfs::handover {

// An address is its own offset in such a file.
struct Overlay {
  uint32_t ordinal = 0;  // Of the sample.
  uint64_t address = 0;
  process::FileIdentity file;
};
// The second byte is for a frame-pointer chain, where perf looks up the return address itself.
inline constexpr uint64_t kOverlayBytes = 2;

struct JitLayers {
  std::map<uint32_t, process::FileIdentity> first_of;  // By the pid that mapped the code.
  std::vector<Overlay> overlays;                       // In the order of their samples.
};

// Moves the profile's JIT locations into modules that are files. It cannot be walked again.
Result<JitLayers> LayJitCodeIntoFiles(profile::Profile& profile);

// An id that no real binary has, so that perf takes no other file for this one.
BuildId MadeUpBuildId(size_t module);

}  // namespace unwindfs::handover
