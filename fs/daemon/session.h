// A libfuse session and its mount. The main thread owns it.
#pragma once

#include <fuse_lowlevel.h>

#include <functional>
#include <memory>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/daemon/fuse_operations.h"

namespace unwindfs::daemon {

// From now on this thread and those that it starts take SIGHUP, SIGINT and SIGTERM only within
// Session::Serve. libfuse notices them on no other thread than the one that runs its loop.
void HoldStopSignals();

class Session {
 public:
  // Unmounts when it is destroyed. Every request must have been answered by then.
  static Result<Session> Mount(const Config& config, Filesystem& filesystem);

  // Until it is unmounted, or one of those signals comes, even if it came before.
  Result<> Serve();
  // Unmounts, from any thread, for a process that is about to end without destroying the session.
  // It does nothing once the session is gone.
  std::function<void()> Unmounter() const;

 private:
  using Handle = std::shared_ptr<fuse_session>;
  explicit Session(Handle handle) : handle_(std::move(handle)) {}

  Handle handle_;
};

}  // namespace unwindfs::daemon
