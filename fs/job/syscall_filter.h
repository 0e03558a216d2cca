// The worker's seccomp filter: an allow-list. Any other system call fails with EPERM.
#pragma once

#include "convert/base/result.h"

namespace unwindfs::job {

// For a process that Landlock of this ABI already restricts, or none if it is 0.
Result<> LoadSyscallFilter(int landlock_abi);

}  // namespace unwindfs::job
