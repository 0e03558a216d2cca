// The events and header features of a view, built from those of its recording.
#pragma once

#include "convert/perfdata/metadata.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/sanitize/disguise.h"
#include "convert/sanitize/policy.h"
#include "convert/sanitize/removed.h"

namespace unwindfs::sanitize {

inline constexpr std::string_view kAnonymousHostname = "anonymous";

// Leaves out the build ids of mapped files, which are known only as the records go by. `tracing` is
// the parsed form of the recording's tracing data.
perf::Metadata MakeViewMetadata(const perf::Metadata& recorded, const perf::TracingData& tracing,
                                const ViewOptions& options, Disguise& disguise, Removed& removed);

}  // namespace unwindfs::sanitize
