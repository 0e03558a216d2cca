// A bundle as part of another format.
#pragma once

#include <string_view>

#include "convert/export/export.h"

namespace unwindfs::exports {

// Each of the bundle's paths gets `prefix` before it.
Result<> AddBundle(const ExportInput& input, std::string_view prefix, TreeSink& tree);

}  // namespace unwindfs::exports
