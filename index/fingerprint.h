// A hash of a recording's bytes. It is stored, so it may not change.
#pragma once

#include <cstdint>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::index {

// Covers the size of each file and a few pieces of it, so it is quick at any size, and only says
// which stored callchains are worth trying. The main file is taken to end at `max_size`. Its header
// is left out, so a finished recording still has the fingerprint of each snapshot at that size.
Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size);

}  // namespace unwindfs::index
