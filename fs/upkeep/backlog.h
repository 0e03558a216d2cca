// The finished recordings that `eager` or `archive` is not done with, and the steps that each
// takes. Steps are background jobs of tree::Views. Only a few recordings take steps at once, so
// that a reader finds few jobs ahead and a thread free. Only the inbox's thread may call it, but
// for size.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/unique_fd.h"
#include "fs/config.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/archiver.h"

namespace unwindfs::upkeep {

// Passes calls from any thread to one that polls a descriptor.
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

class Backlog {
 public:
  // `archiver` is null without an archive. `on_changed` hears of a recording that changed during
  // its steps, and so may not be finished.
  Backlog(const Config& config, tree::Views& views, std::shared_ptr<Archiver> archiver,
          std::shared_ptr<Inbox> inbox, std::function<void(const std::string& path)> on_changed);

  bool NeedsWork(const tree::SourceEntry& entry);
  void Add(const tree::SourceEntry& entry);
  // The recordings whose JIT maps are due to be looked for again.
  std::vector<std::string> TakeDueForNames();
  size_t size() const { return size_; }

 private:
  using Clock = std::chrono::steady_clock;
  using ContentPtr = std::shared_ptr<const tree::Content>;

  void StartWaiting();
  // Calls `next` on the inbox's thread, or lets the recording leave if it has changed.
  tree::Scheduler::Done Then(const tree::SourceEntry& entry,
                             std::function<void(const tree::Outcome&)> next);
  void MakeView(const tree::SourceEntry& entry);
  void LookUpNames(const tree::SourceEntry& entry, const ContentPtr& view, bool is_new);
  void ArchiveProfile(const tree::SourceEntry& entry, const ContentPtr& view);
  bool LacksLookups(const tree::SourceEntry& entry);
  bool AwaitsNames(const tree::SourceEntry& entry);
  void Leave(const std::string& path);

  const Config& config_;
  tree::Views& views_;
  // Shared with jobs, which may outlive this.
  const std::shared_ptr<Archiver> archiver_;
  const std::shared_ptr<Inbox> inbox_;
  const std::function<void(const std::string&)> on_changed_;
  std::deque<std::string> order_;  // Of the paths in `waiting_`.
  std::map<std::string, tree::SourceEntry> waiting_;
  std::map<std::string, index::RecordingId> active_;
  std::map<std::string, Clock::time_point> next_look_for_names_;
  std::atomic<size_t> size_ = 0;
};

}  // namespace unwindfs::upkeep
