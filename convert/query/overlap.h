// Saved selections of one recording, and joins that have parts of one window, may be added only if
// no sample, and no moment of a wait, is in two of them.
#pragma once

#include "convert/base/result.h"
#include "convert/query/ledger.h"
#include "convert/query/query.h"

namespace unwindfs::query {

// Reads again the selections that the ledger has counted side by side. The error names two that
// overlap, or may.
Result<> RefuseOverlaps(const Query& query, const QueryFiles& files, const Ledger& ledger);

}  // namespace unwindfs::query
