// A profile's names are at its end, so one that comes through a pipe must be held before it is
// read.
#pragma once

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::profile {

// If `files` is a pipe that brings a view, the result is a file in memory that has all of it. A
// recording stays a pipe, whose header is then in `taken`. Call it in the sandbox.
Result<perf::RecordingFiles> HoldIfPipedView(perf::RecordingFiles files);

}  // namespace unwindfs::profile
