// Writes a view that has only some of another's samples, and nothing of the tasks that have none
// left. Records of tasks and mappings are not copied: each is written anew, for the task of the
// first sample that needs it. So a child's view does not show its parent.
#pragma once

#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/names.h"
#include "convert/profile/profile.h"
#include "convert/profile/report.h"
#include "convert/profile/selection.h"

namespace unwindfs::profile {

struct ViewSelection {
  const Selection& selection;
  TimeRange range;
  std::vector<bool> events;  // Which of the profile's to keep the samples of. No metric.
};

// `profile` is the view's, with its names. Gives the new view's report.
Result<Report> WriteSelectedView(int view_fd, Profile& profile, const Report& report,
                                 const ViewSelection& wanted, perf::OutputMode mode, int output_fd);

// Of the names of `whole`, those of the locations in `selected`, under its own keys.
Names SelectedNames(const Profile& whole, const Profile& selected);

}  // namespace unwindfs::profile
