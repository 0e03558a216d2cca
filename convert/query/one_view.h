// The answer to a question that is about one profile, which any format can hold.
#pragma once

#include "convert/query/query.h"

namespace unwindfs::query {

// Sets the outcome's failure or its samples. Writes nothing if a selection has none.
Result<> WriteOne(const Query& query, const QueryFiles& files, uint32_t input, Outcome& outcome);

}  // namespace unwindfs::query
