// FUSE passthrough: the kernel reads a view straight from its cached file, with no second copy in
// memory. It takes libfuse 3.17, Linux 6.9 and root; without them reads go through the daemon.
#pragma once

#include <fuse_lowlevel.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "fs/tree/view_tree.h"

namespace unwindfs::daemon {

// The kernel's number for a cached file, or 0 if reads go through the daemon.
using BackingId = std::shared_ptr<const int>;

// Any thread may call it. It must outlive every BackingId.
class Passthrough {
 public:
  void Negotiate(fuse_conn_info& connection);

  // Sets `reply` up for the view. The kernel fails an open unless all who have the node open use
  // the same backing file or none, so those who share a content share the result. Hold it until the
  // file's release.
  BackingId Acquire(fuse_req_t request, const tree::OpenView& view, fuse_file_info& reply);
  // Closes the backing files that nobody holds. libfuse does that only on behalf of a request.
  void CloseUnused(fuse_req_t request);

 private:
  std::mutex mutex_;
  [[maybe_unused]] bool enabled_ = false;
  std::map<const tree::Content*, std::weak_ptr<const int>> backings_;
  std::vector<int> unused_;
};

}  // namespace unwindfs::daemon
