// What `top` prints, for any rows but those by time.
#pragma once

#include <string>

#include "convert/query/query.h"
#include "fs/cli/invocation.h"
#include "fs/cli/table_text.h"

namespace unwindfs::cli {

// Rows come heaviest first, or with a base by how much they changed.
std::string TopText(const query::Query& query, query::Outcome outcome, TopOrder order,
                    TableSize size);
std::string TopJson(const query::Query& query, query::Outcome outcome, TopOrder order);

}  // namespace unwindfs::cli
