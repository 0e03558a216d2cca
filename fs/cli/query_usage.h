// What `convert` and `top` may be asked, beyond what each option's own value shows.
#pragma once

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// Chooses the format if none was named. An error is one of usage.
Result<> CompleteQuery(Invocation& invocation);

}  // namespace unwindfs::cli
