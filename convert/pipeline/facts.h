// Gathers the evidence of when and where a recording was made.
#pragma once

#include "convert/binary/search.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs {

RecordingFacts GatherFacts(const RecordingFiles& files, const Metadata& metadata);

}  // namespace unwindfs
