// Writes a gzip file with no name or time in its header, so that its bytes depend on the text
// alone.
#pragma once

#include <functional>
#include <string_view>

#include "convert/base/result.h"
#include "convert/export/output.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, std::string_view text);
// The same for a text that is too large to hold. It takes longer.
Result<> StreamGzipped(int fd, const std::function<void(TextOutput&)>& write);

}  // namespace unwindfs::exports
