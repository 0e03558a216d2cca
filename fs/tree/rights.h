// Who may read a view. The daemon decides this itself, because mode bits cannot name both an owner
// and root as the file's owner, and perf refuses a file that belongs to a third user.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <vector>

#include "fs/config.h"
#include "fs/tree/caller.h"

namespace unwindfs::tree {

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
