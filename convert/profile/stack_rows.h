// Works out the rows of a table from summed stacks, in one walk of their tree.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "convert/base/result.h"
#include "convert/profile/selection.h"
#include "convert/profile/stack_sums.h"
#include "convert/profile/top_table.h"

namespace unwindfs::profile {

// How much of some samples' weight has no name.
struct NamelessWeights {
  double innermost = 0;  // Of the stacks whose innermost frame has none.
  double by_frames = 0;  // Each stack counts for the share of its frames that have none.
};

// What a selection has of some sums, whatever their time.
struct StackRows {
  WeightSum selected;
  NamelessWeights nameless;
  // Their amounts are in `now`, and several may be the same row. Those of callers and callees are
  // of each function that the question's name may mean.
  std::vector<TopRow> rows;
  std::vector<TopRow> named;          // Those functions themselves.
  std::vector<WeightSum> of_threads;  // Unless the rows are of frames. A pid has only these.
  std::map<int64_t, TimeStep> steps;
};

Result<StackRows> RowsOf(const StackSums& sums, const TopQuestion& question,
                         const Selection& selection);

}  // namespace unwindfs::profile
