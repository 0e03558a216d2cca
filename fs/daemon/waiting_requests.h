// The requests that have not been answered yet. It sees to it that each is answered once, and that
// a reader who is being killed does not have to wait for its conversion. Any thread may call it.
#pragma once

#include <fuse_lowlevel.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "fs/tree/caller.h"

namespace unwindfs::daemon {

tree::Caller CallerOf(fuse_req_t request);

class WaitingRequests {
 public:
  enum class Ticket : uint64_t {};

  WaitingRequests() : thread_([this] { WatchForSignals(); }) {}
  ~WaitingRequests();

  Ticket Add(fuse_req_t request);
  // The right to answer. Null if the request has been answered.
  fuse_req_t Take(Ticket ticket);
  // Call it when the handler returns. If the answer is still to come, the caller is watched.
  void Defer(Ticket ticket);

 private:
  void WatchForSignals();

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  uint64_t last_ticket_ = 0;
  std::map<Ticket, fuse_req_t> requests_;
  std::thread thread_;
};

}  // namespace unwindfs::daemon
