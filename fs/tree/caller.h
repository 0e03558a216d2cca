// The process behind a request: what /proc says about it.
#pragma once

#include <sys/types.h>

#include <vector>

namespace unwindfs::tree {

struct Caller {
  uid_t uid = 0;
  gid_t gid = 0;
  pid_t pid = 0;  // A thread id. 0 when the caller is outside the daemon's pid namespace.
};

// The primary group and the others. They come from the user database when /proc hides the caller.
std::vector<gid_t> GroupsOf(const Caller& caller);

// Listers and shells are known to rely on no size that they got before opening the file. `ls -l`
// and tar send the same requests, so only the name tells them apart.
enum class Program { kLister, kShell, kOther };
Program ProgramOf(const Caller& caller);

// Whether it is a process that this one started: a conversion.
bool IsOwnWorker(const Caller& caller);

// Whether a signal that asks it to end is pending. True as well when that cannot be told.
bool IsBeingEnded(const Caller& caller);

}  // namespace unwindfs::tree
