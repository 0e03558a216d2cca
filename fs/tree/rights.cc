#include "fs/tree/rights.h"

#include <unistd.h>

#include <algorithm>

namespace unwindfs::tree {

bool Rights::MayRead(uid_t recording_owner) const {
  return (config_.allow_other && caller_.uid == recording_owner) || MayReadAll();
}

bool Rights::MaySee(const struct stat& parent, uid_t directory_owner) const {
  if (MayRead(directory_owner) || MayRead(parent.st_uid)) return true;
  return config_.allow_other && (parent.st_mode & (InGroup(parent.st_gid) ? S_IRGRP : S_IROTH));
}

bool Rights::MayReadAll() const {
  if (caller_.uid == geteuid()) return true;
  // The kernel keeps others out too, unless a helper mounted with options of its own.
  if (!config_.allow_other) return false;
  return caller_.uid == 0 || (config_.readers && InGroup(*config_.readers));
}

bool Rights::InGroup(gid_t group) const {
  if (caller_.gid == group) return true;
  if (!groups_) groups_ = GroupsOf(caller_);
  return std::find(groups_->begin(), groups_->end(), group) != groups_->end();
}

}  // namespace unwindfs::tree
