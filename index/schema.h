// The index's tables, as the steps that lead from an empty database to the current version.
#pragma once

#include <span>
#include <string>

#include "convert/base/result.h"
#include "index/sqlite.h"

namespace unwindfs::index {

// Step N takes `user_version` from N to N + 1. A released step never changes.
using SchemaSteps = std::span<const char* const>;
SchemaSteps CurrentSchema();

// Fails, having written nothing, if the database is a newer version's or another program's.
Result<> CheckSchemaIsKnown(Connection& connection, SchemaSteps steps);
// Brings a known database up to date, in one transaction.
Result<> Migrate(Connection& connection, SchemaSteps steps);

// Copies every recording that can still be read out of a damaged index, and counts them.
int64_t SalvageRecordings(Connection& connection, const std::string& damaged_path);

}  // namespace unwindfs::index
