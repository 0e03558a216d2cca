// Confines the calling process for good. Afterwards it can compute, start threads, read what the
// recording's owner may read, and write to the descriptors that it holds. It must have one thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "convert/base/result.h"

namespace unwindfs::job {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;  // This and the groups matter only if `uid` is not the caller's.
  std::vector<gid_t> groups;
  std::string home;
};

// Asks the user database, which a confined process cannot do. An unknown user has no group.
Owner LookUpOwner(uid_t uid);

struct Confinement {
  Owner owner;
  pid_t parent = 0;           // The process dies with the thread that started it.
  uint64_t memory_bytes = 0;  // 0 for no limit.
  bool background = false;
};

// A process that cannot change its uid keeps it, unless it is root, which is an error. No
// capability is kept, except for a recording of root's: those to read any file and kallsyms.
Result<> EnterSandbox(const Confinement& confinement);

// 0 on a kernel without Landlock, where the seccomp filter alone refuses to open files for writing.
int LandlockAbi();

}  // namespace unwindfs::job
