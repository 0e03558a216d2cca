// Writes the rows of a query's inputs, one profile after another, and keeps none of them.
#pragma once

#include <functional>

#include "convert/query/query.h"

namespace unwindfs::query {

// The output may be a pipe. It is only brought to its end if `is_answered` says that it is whole.
Result<Outcome> StreamRows(const Query& query, const QueryFiles& files,
                           const std::function<bool(Outcome&)>& is_answered);

}  // namespace unwindfs::query
