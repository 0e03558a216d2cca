// The commands other than mounting and `status`. An error means exit status 1 too, but has not been
// logged yet.
#pragma once

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

Result<ExitStatus> RunConvert(const Invocation& invocation);
Result<ExitStatus> RunTop(const Invocation& invocation);
Result<ExitStatus> RunExplain(const Invocation& invocation);
Result<ExitStatus> RunAudit(const Invocation& invocation);
Result<ExitStatus> RunShare(const Invocation& invocation);
Result<ExitStatus> RunPerf(const Invocation& invocation);
Result<ExitStatus> RunRecord(const Invocation& invocation);
Result<ExitStatus> RunWarm(const Invocation& invocation);
Result<ExitStatus> RunCacheCommand(const Invocation& invocation);

}  // namespace unwindfs::cli
