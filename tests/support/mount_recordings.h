// Recordings that are quick to make and to convert, for tests of the daemon.
#pragma once

#include <cstdint>
#include <string>

#include "tests/support/recording_builder.h"

namespace unwindfs {

// Those with as many samples have the same size, and each number gives another view. The binary
// that they name does not exist, and they have a clock, so their views depend on nothing but their
// bytes.
RecordingBuilder NumberedRecording(uint64_t number, size_t samples = 50);

// Writes beside `path` and renames, so that no reader sees a part.
void ReplaceFile(const std::string& path, const std::string& contents);

}  // namespace unwindfs
