// The requests that have not been answered yet. It sees to it that each is answered once, and that
// a reader who is being killed does not have to wait for its conversion. Any thread may call it.
#pragma once

#include <fuse_lowlevel.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include <stop_token>
#include "fs/tree/caller.h"

namespace unwindfs::daemon {

tree::Caller CallerOf(fuse_req_t request);

class WaitingRequests {
 public:
  enum class Ticket : uint64_t {};

  Ticket Add(fuse_req_t request);
  // The right to answer. Null if the request has been answered.
  fuse_req_t Take(Ticket ticket);
  // Call it when the handler returns. If the answer is still to come, the caller is watched.
  void Defer(Ticket ticket);

 private:
  void WatchForSignals(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t last_ticket_ = 0;
  std::map<Ticket, fuse_req_t> requests_;
  std::jthread thread_{[this](const std::stop_token& stop) { WatchForSignals(stop); }};
};

}  // namespace unwindfs::daemon
