// A selection of one profile, in a format that needs a view and not just sums of stacks.
#pragma once

#include "convert/query/query.h"

namespace unwindfs::query {

// Sets the outcome's failures or its samples. Writes nothing if there are none.
Result<> WriteSelection(const Query& query, const QueryFiles& files, Outcome& outcome);

}  // namespace unwindfs::query
