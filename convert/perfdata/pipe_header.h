// In pipe mode the attrs and features are records, which come before any from the kernel.
#pragma once

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record_stream.h"

namespace unwindfs::perf {

// Leaves the stream at its first record of another kind.
Result<Metadata> ReadPipeHeader(RecordStream& stream);

// With --tail-synthesize they come after the samples. This reads the stream to its end.
Result<Metadata> FindPipeHeader(RecordStream& stream);
bool IsPipeHeaderRecord(RecordType type);

// The kind of an EVENT_UPDATE record that renames an event.
inline constexpr uint64_t kEventUpdateName = 2;

}  // namespace unwindfs::perf
