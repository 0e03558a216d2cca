// What perf has written to its pipe by the time that it is recording: its header, its description
// of the system, and perhaps the first of its data.
#pragma once

#include <cstddef>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::record {

struct PipeHead {
  Blob bytes;
  size_t description_end = 0;       // Between two records.
  std::vector<perf::Event> events;  // Without the anchors, and without perf's dummy.
};

Result<PipeHead> ParsePipeHead(Blob bytes);

}  // namespace unwindfs::record
