// Follows a view's processes and threads, to give each sample its thread's name and its frames'
// locations.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sample.h"
#include "convert/profile/kernel.h"
#include "convert/profile/locations.h"

namespace unwindfs::profile {

struct LocatedSample {
  size_t event = 0;
  const perf::Sample& sample;
  std::string_view comm;               // Printable.
  std::span<const LocationId> frames;  // Leaf first. Only the sample's ip, if it has no callchain.
  uint32_t inferred = 0;    // How many of the outermost frames were stitched on from other samples.
  bool is_span = false;     // It stands for the time from the sample's on, which its period gives.
  std::string_view cgroup;  // Its path, printable. Empty if unknown, and for a metric.
};

using SampleVisitor = std::function<Result<>(const LocatedSample&)>;
using CommLookup = std::function<std::string_view(uint32_t tid)>;
// For any other record, before it takes effect.
using RecordVisitor =
    std::function<Result<>(const perf::Record&, const perf::Attr&, const CommLookup&)>;

// Also interns each sample's ip and the ends of its branches, which perf names too. A second walk
// with the same table finds the same ids. Gives the kernel at the view's addresses.
Result<RecordedKernel> WalkSamples(int view_fd, const perf::Metadata& metadata,
                                   LocationTable& table, const SampleVisitor& visit,
                                   const RecordVisitor& visit_record = {});

}  // namespace unwindfs::profile
