// Gathers the evidence of when and where a recording was made.
#pragma once

#include "convert/binary/search.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::pipeline {

binary::RecordingFacts GatherFacts(const perf::RecordingFiles& files,
                                   const perf::Metadata& metadata);

}  // namespace unwindfs::pipeline
