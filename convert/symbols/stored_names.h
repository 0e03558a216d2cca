// The names of a recording's frames, in the form that the index keeps. They are the same under
// every policy and filter, and hold only what the standard policy allows.
#pragma once

#include <map>
#include <string>

#include "convert/base/bytes.h"

namespace unwindfs::symbols {

// One entry for each binary, kernel or JIT map. Only convert/symbols looks inside keys and values.
using StoredNames = std::map<std::string, Blob>;

}  // namespace unwindfs::symbols
