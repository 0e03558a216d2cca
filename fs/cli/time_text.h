// What `top --by time` prints.
#pragma once

#include <string>

#include "convert/query/query.h"
#include "fs/cli/invocation.h"
#include "fs/cli/table_text.h"

namespace unwindfs::cli {

std::string TimeText(const Invocation& invocation, const query::Outcome& outcome, TableSize size);
std::string TimeJson(const Invocation& invocation, const query::Outcome& outcome);

}  // namespace unwindfs::cli
