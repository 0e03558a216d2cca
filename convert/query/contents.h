// Says what a query's inputs hold, for when its selection finds nothing in them.
#pragma once

#include "convert/query/query.h"

namespace unwindfs::query {

// The times are those of all the inputs of that side. Tasks and events are from the few that are
// nearest to the selection's time.
Contents DescribeContents(const Query& query, const QueryFiles& files, bool of_base);

}  // namespace unwindfs::query
