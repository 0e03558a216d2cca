// Tells a recording's form by its first bytes, and opens its metadata and its streams of records.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record_stream.h"
#include "convert/perfdata/recording_files.h"

namespace unwindfs::perf {

// How long each file was when it was first looked at. What is appended later is not read.
using FileSizes = std::vector<uint64_t>;

struct Container {
  Metadata metadata;
  std::vector<RecordStream> streams;  // Indexed by Record::part.
  bool finished = true;
  bool header_is_at_tail = false;  // Then its records are still in the stream.
};

// Empty for a pipe, which can be opened only once.
Result<FileSizes> MeasureFiles(const RecordingFiles& files);
Result<Container> OpenContainer(const RecordingFiles& files, const FileSizes& sizes);

}  // namespace unwindfs::perf
