// Writes a view that has only some of another's samples, and nothing of the tasks that have none
// left. Records of tasks and mappings are not copied: each is written anew, for the task of the
// first sample that needs it. So a child's view does not show its parent.
#pragma once

#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/profile.h"
#include "convert/profile/selection.h"

namespace unwindfs::profile {

struct ViewSelection {
  const Selection& selection;
  TimeRange range;
  std::vector<bool> events;  // Which of the profile's to keep the samples of. No metric.
  perf::OutputMode mode = perf::OutputMode::kFile;
};

// Writes the samples that ReadSelection has left as another profile, into the empty file `fd`.
// Gives their number, or 1 if there are only waits without a stack.
Result<uint64_t> WriteSelection(const Profile& profile, const ViewSelection& wanted, int fd);

}  // namespace unwindfs::profile
