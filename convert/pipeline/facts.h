// Gathers the evidence of when and where a recording was made. A time of day in `ended_ns` takes
// the place of its file's times.
#pragma once

#include "convert/binary/search.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::pipeline {

binary::RecordingFacts GatherFacts(const perf::RecordingFiles& files,
                                   const perf::Metadata& metadata, int64_t ended_ns = 0);

}  // namespace unwindfs::pipeline
