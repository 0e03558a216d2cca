// The work itself: converts a recording, and makes the ordered artifact from its view.
#pragma once

#include <functional>

#include "convert/perfdata/recording.h"
#include "convert/pipeline/convert.h"
#include "fs/job/work_order.h"

namespace unwindfs::job {

struct Workbench {
  perf::RecordingFiles files;
  UniqueFd output;
  UniqueFd scratch;  // For the view, when that is not the artifact.
  binary::BinarySearch search;
  std::function<void(perf::Progress)> on_progress;
};

struct Workpiece {
  pipeline::Conversion conversion;
  symbols::StoredNames new_names;
};

Result<Workpiece> MakeArtifact(const WorkOrder& order, const Workbench& bench);

}  // namespace unwindfs::job
