// What a worker does with its order.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <memory>
#include "convert/binary/search.h"
#include "convert/perfdata/recording_files.h"
#include "convert/pipeline/unwinding.h"
#include "fs/job/work_order.h"

namespace unwindfs::job {

// What only its parent can do for it. Any thread may call these.
struct WorkerServices {
  int output_fd = -1;
  binary::BinarySearch search;
  // No main file if it cannot be had. Only the inputs of a query can be asked for `resolved`.
  std::function<perf::RecordingFiles(uint32_t input, bool resolved)> open;
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
  std::function<void(uint64_t done, uint64_t total)> on_naming;
  std::function<UniqueFd(uint32_t sum, query::SumAction)> sum;
};

struct WorkResult {
  std::string outcome;
  std::optional<pipeline::Unwinding> unwinding;
  std::shared_ptr<const void> remains;  // What an exit frees sooner than its destructors would.
};

Result<WorkResult> CarryOut(const WorkOrder& order, const WorkerServices& services);

}  // namespace unwindfs::job
