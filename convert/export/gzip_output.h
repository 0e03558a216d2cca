// Writes a gzip file with no name or time in its header, so that its bytes depend on the text
// alone.
#pragma once

#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, std::string_view text);

}  // namespace unwindfs::exports
