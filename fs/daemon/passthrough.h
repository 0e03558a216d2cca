// FUSE passthrough: the kernel reads a view straight from its cached file, in that file's large
// folios and with no second copy in memory. It takes Linux 6.9 and CAP_SYS_ADMIN; without them
// reads go through the daemon. libfuse 3.14 predates it, so this speaks the protocol itself.
#pragma once

#include <fuse_lowlevel.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "convert/base/result.h"
#include "fs/tree/view_tree.h"

namespace unwindfs::daemon {

// An open file's choice between the two ways, and what keeps that choice valid.
struct Backing {
  int32_t id = 0;  // 0: reads go through the daemon.
};

class Passthrough {
 public:
  // Answers the kernel's INIT. Call it once mounted, before the session's loop; the session must
  // outlast every Backing.
  Result<> Negotiate(fuse_session* session);

  // The kernel fails an open unless all who have the node open made the same choice, so those who
  // share a content share the result. Hold it until the file's release. Any thread may call it.
  std::shared_ptr<const Backing> Acquire(const tree::OpenView& view);

 private:
  int device_fd_ = -1;  // Stays so unless the kernel offers passthrough.
  std::mutex mutex_;
  std::map<const tree::Content*, std::weak_ptr<const Backing>> backings_;
};

// In place of fuse_reply_open, for a Backing that has an id.
int ReplyWithBacking(fuse_req_t request, uint64_t handle, const Backing& backing);

}  // namespace unwindfs::daemon
