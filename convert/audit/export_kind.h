// Knows unwindfs's own exports by their first bytes, since people ask to audit what they will send.
#pragma once

#include "convert/base/result.h"

namespace unwindfs::audit {

// Fails, with what the file or directory is and what to audit instead, if it is such an export.
Result<> RefuseExport(int fd);

}  // namespace unwindfs::audit
