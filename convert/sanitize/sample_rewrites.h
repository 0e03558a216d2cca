// The functions that rows of fates.cc name for the fields of a sample.
#pragma once

#include <span>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/sample.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/payload.h"
#include "convert/sanitize/removed.h"

namespace unwindfs::sanitize {

// Holds the rewritten parts of one sample, until the next.
struct SampleBuffers {
  std::vector<RuntimeAddr> chain;
  Blob payload;
  ByteWriter counters;
  ByteWriter branches;
};

struct SampleContext {
  const perf::Attr& attr;  // The view's.
  const PayloadFilter& payload_filter;
  CallchainFilter callchains;
  std::span<const RuntimeAddr> chain;  // From JoinCallchain.
  CodeSpaces spaces;
  Anonymizer& anonymizer;
  Removed& removed;
  SampleBuffers& buffers;
};

using SampleIdRewrite = void(perf::SampleId& id, Anonymizer& anonymizer);
SampleIdRewrite RenumberTask, ShiftTime, RenumberEventId, RenumberStreamId;

// "Move" is into the synthetic layout. Frames and branches are filtered by ViewOptions::callchains.
using SampleRewrite = void(perf::Sample& sample, SampleContext& context);
SampleRewrite MoveIp, RenumberCounters, FilterPayload;
SampleRewrite FilterFrames, FilterAndMoveFrames, FilterBranches, FilterAndMoveBranches;

}  // namespace unwindfs::sanitize
