// The work itself: converts a recording, and makes the ordered artifact from its view.
#pragma once

#include <functional>

#include "convert/perfdata/recording.h"
#include "convert/pipeline/convert.h"
#include "fs/job/work_order.h"

namespace unwindfs {

struct Workbench {
  RecordingFiles files;
  UniqueFd output;
  UniqueFd scratch;  // For the view, when that is not the artifact.
  BinarySearch search;
  std::function<void(Progress)> on_progress;
};

struct Workpiece {
  Conversion conversion;
  StoredNames new_names;
};

Result<Workpiece> MakeArtifact(const WorkOrder& order, const Workbench& bench);

}  // namespace unwindfs
