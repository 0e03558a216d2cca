#include "fs/daemon/waiting_requests.h"

#include <cerrno>
#include <chrono>
#include <vector>

namespace unwindfs::daemon {

tree::Caller CallerOf(fuse_req_t request) {
  const fuse_ctx* context = fuse_req_ctx(request);
  return {.uid = context->uid, .gid = context->gid, .pid = context->pid};
}

WaitingRequests::Ticket WaitingRequests::Add(fuse_req_t request) {
  const std::lock_guard lock(mutex_);
  const auto ticket = static_cast<Ticket>(++last_ticket_);
  requests_.emplace(ticket, request);
  return ticket;
}

fuse_req_t WaitingRequests::Take(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  const auto taken = requests_.extract(ticket);
  return taken ? taken.mapped() : nullptr;
}

void WaitingRequests::Defer(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  if (requests_.contains(ticket)) changed_.notify_one();
}

// EINTR for every signal would break Ctrl-Z and SA_RESTART, so only those that end a process get
// it. This polls rather than use libfuse's callback, because the kernel interrupts a request once:
// a SIGKILL that follows a SIGTSTP is not announced.
void WaitingRequests::WatchForSignals(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto is_stopped = [&] { return stop.stop_requested(); };
  while (changed_.wait(lock, stop, [&] { return !requests_.empty(); }) &&
         !changed_.wait_for(lock, stop, std::chrono::milliseconds(50), is_stopped)) {
    std::vector<std::pair<Ticket, tree::Caller>> interrupted;
    for (const auto& [ticket, request] : requests_) {
      if (fuse_req_interrupted(request) != 0) interrupted.emplace_back(ticket, CallerOf(request));
    }
    lock.unlock();
    for (const auto& [ticket, caller] : interrupted) {
      if (!tree::IsBeingEnded(caller)) continue;
      if (fuse_req_t request = Take(ticket)) fuse_reply_err(request, EINTR);
    }
    lock.lock();
  }
}

}  // namespace unwindfs::daemon
