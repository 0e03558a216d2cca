// Reads a finished view as perf would: its samples, each with its event and weight.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"
#include "convert/perfdata/sample.h"

namespace unwindfs::profile {

struct ViewVisitor {
  // Sample::period is always set. A group that is sampled through its leader gives one sample for
  // each member whose count has moved, with the difference as its period. A sum of off-CPU time,
  // which has no time of its own, is given that of the last sample before it.
  std::function<Result<>(size_t event, const perf::Sample& sample)> on_sample;
  std::function<Result<>(const perf::Record& record, const perf::Attr& attr)> on_other;
};

// These start from the beginning of the file, every time.
Result<perf::Metadata> ReadViewMetadata(int view_fd);
Result<> ReadView(int view_fd, const ViewVisitor& visitor);
Result<> ReadViewRecords(int view_fd, const std::function<Result<>(const perf::Record&)>& visit);

// From Linux 6.12 a group that is sampled can be inherited. Each thread then counts from 0, under
// the same ids.
bool CountsByThread(const perf::Attr& attr);

// Printable, and never empty.
std::string EventName(const perf::Event& event);
// Whether its periods are nanoseconds.
bool CountsTime(const perf::Attr& attr);

}  // namespace unwindfs::profile
