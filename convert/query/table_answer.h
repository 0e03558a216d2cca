// The answer of `top`.
#pragma once

#include "convert/query/query.h"

namespace unwindfs::query {

// All of the outcome but whether it is answered.
Result<Outcome> ReadTable(const Query& query, const QueryFiles& files);

}  // namespace unwindfs::query
