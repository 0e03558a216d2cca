// The process behind a request: what /proc says about it, and what it may read.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <optional>
#include <vector>

#include "fs/config.h"

namespace unwindfs::tree {

struct Caller {
  uid_t uid = 0;
  gid_t gid = 0;
  pid_t pid = 0;  // A thread id. 0 when the caller is outside the daemon's pid namespace.
};

// Listers and shells are known to rely on no size that they got before opening the file. `ls -l`
// and tar send the same requests, so only the name tells them apart.
enum class Program { kLister, kShell, kOther };
Program ProgramOf(const Caller& caller);

// Whether it is a process that this one started: a conversion.
bool IsOwnWorker(const Caller& caller);

// Whether a signal that asks it to end is pending. True as well when that cannot be told.
bool IsBeingEnded(const Caller& caller);

// Who may read a view. The daemon decides this itself, because mode bits cannot name both an owner
// and root as the file's owner, and perf refuses a file that belongs to a third user.
// One caller's rights, for the length of one request.
class Rights {
 public:
  Rights(const Config& config, const Caller& caller) : config_(config), caller_(caller) {}

  bool MayRead(uid_t recording_owner) const;
  // Whether a subdirectory's name shows in a listing. It does to a reader of every view, and to
  // whoever owns it or could list its parent in SOURCE.
  bool MaySee(const struct stat& parent, uid_t directory_owner) const;
  bool MayReadAll() const;

 private:
  bool InGroup(gid_t group) const;

  const Config& config_;
  Caller caller_;
  mutable std::optional<std::vector<gid_t>> groups_;  // Read on first use.
};

}  // namespace unwindfs::tree
