// What a worker does with its order. Only making a view sees a recording's records.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "convert/binary/search.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/recording_files.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/report.h"
#include "fs/job/work_order.h"

namespace unwindfs::job {

struct WorkerFiles {
  perf::RecordingFiles input;  // For an export, its main file is the view.
  UniqueFd output;
  binary::BinarySearch search;
  std::function<void(perf::Progress)> on_progress;
  std::function<UniqueFd(uint32_t input, uint8_t part)> open_input;  // For a query.
};

struct WorkResult {
  profile::Report report;
  symbols::StoredNames new_names;
  pipeline::Unwinding unwinding;  // Of a recording that was unwound.
  std::string outcome;
};

// A view's notes are among its new names, and an export needs them among the order's names.
Result<WorkResult> CarryOut(const WorkOrder& order, const WorkerFiles& files);

}  // namespace unwindfs::job
