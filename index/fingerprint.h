// Two hashes of a recording's bytes. Both are stored, so neither may change.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::index {

// Covers the size of each file and a few pieces of it, so it is quick at any size, and only says
// which stored callchains are worth trying. The main file is taken to end at `max_size`. Its header
// is left out, so a finished recording still has the fingerprint of each snapshot at that size.
Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size);

// Covers every byte, as 32 hexadecimal digits. Fails with ECANCELED when stopped.
Result<std::string> HashOfContent(const perf::RecordingFiles& files, const std::stop_token& stop);

}  // namespace unwindfs::index
