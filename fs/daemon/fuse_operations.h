// Translates between libfuse's low-level callbacks and the tree of views.
#pragma once

#include <fuse_lowlevel.h>

#include "fs/daemon/passthrough.h"
#include "fs/daemon/waiting_requests.h"
#include "fs/tree/status.h"
#include "fs/tree/view_tree.h"

namespace unwindfs::daemon {

// The session's user data.
struct Filesystem {
  tree::ViewTree& tree;
  const tree::StatusBoard& status;
  Passthrough passthrough;
  WaitingRequests waiting;
};

const fuse_lowlevel_ops& FuseOperations();

}  // namespace unwindfs::daemon
