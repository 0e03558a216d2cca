// The two things that a worker does. Only the first sees a recording's records.
#pragma once

#include <functional>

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
};

struct WorkResult {
  profile::Report report;
  symbols::StoredNames new_names;
  pipeline::Unwinding unwinding;  // Of a recording that was unwound.
};

// Converts the recording. The notes on its view are among the new names.
Result<WorkResult> MakeView(const WorkOrder& order, const WorkerFiles& files);
// Exports a view, whose notes are among the order's names. Names that those lack are looked up.
Result<WorkResult> MakeExport(const WorkOrder& order, const WorkerFiles& files);

}  // namespace unwindfs::job
