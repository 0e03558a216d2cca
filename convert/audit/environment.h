// Finds environment variables in a copy of a stack, and gives their names alone.
#pragma once

#include <set>
#include <string>

#include "convert/base/bytes.h"

namespace unwindfs::audit {

using EnvironmentNames = std::set<std::string, std::less<>>;

void FindEnvironmentNames(Bytes stack, EnvironmentNames& names);

}  // namespace unwindfs::audit
