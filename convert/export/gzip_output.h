// Writes a gzip file with no name or time in its header, so that its bytes depend on the text
// alone.
#pragma once

#include <functional>

#include "convert/base/result.h"
#include "convert/export/output.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, const std::function<void(TextOutput&)>& fill);

}  // namespace unwindfs::exports
