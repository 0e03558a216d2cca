// Passes calls from any thread to one that polls a descriptor.
#pragma once

#include <sys/eventfd.h>

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "convert/base/unique_fd.h"

namespace unwindfs::upkeep {

class Inbox {
 public:
  int fd() const { return posted_.get(); }  // Readable when RunPosted has something to run.

  void Post(std::function<void()> call) {
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    eventfd_write(posted_.get(), 1);
  }

  void RunPosted() {
    std::unique_lock lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(posted_.get(), &ignored);
    const auto calls = std::exchange(calls_, {});
    lock.unlock();
    for (const auto& call : calls) call();
  }

 private:
  UniqueFd posted_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::vector<std::function<void()>> calls_;
};

}  // namespace unwindfs::upkeep
