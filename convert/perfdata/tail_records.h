// With --tail-synthesize and --overwrite, perf describes the running processes when it stops, not
// when it starts. Those records have no time, and are needed before the samples that precede them.
#pragma once

#include <memory>
#include <vector>

#include "convert/perfdata/container.h"
#include "convert/perfdata/event_table.h"

namespace unwindfs::perf {

struct TailRecord {
  Record record;
  std::shared_ptr<const Block> block;
};

// Whether the record is of the kind that FindTailRecords returns, if a sample came before it.
bool IsUntimedDescription(const Record& record, const EventTable& events);

// Reads a freshly opened container to its end. A mapping is given the time from which it is known
// to hold: that of the last exec, fork or other mapping which it would contradict.
Result<std::vector<TailRecord>> FindTailRecords(Container container, const EventTable& events);

}  // namespace unwindfs::perf
