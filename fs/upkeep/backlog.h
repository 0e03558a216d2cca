// The finished recordings that `eager` or `archive` is not done with, and the steps that each
// takes. Steps are background jobs of tree::Views. Only a few recordings take steps at once, so
// that a reader finds few jobs ahead and a thread free. Only the inbox's thread may call it, but
// for size.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "fs/config.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/archive.h"
#include "fs/upkeep/inbox.h"

namespace unwindfs::upkeep {

class Backlog {
 public:
  // `on_changed` hears of a recording that changed during its steps, and so may not be finished.
  Backlog(const Config& config, tree::Views& views, std::shared_ptr<Inbox> inbox,
          std::function<void(const std::string& path)> on_changed);

  // `was_closed` says that its writer has just closed it.
  bool NeedsWork(const tree::SourceEntry& entry, bool was_closed);
  void Add(const tree::SourceEntry& entry);
  size_t size() const { return size_; }

 private:
  using ContentPtr = std::shared_ptr<const tree::Content>;

  void StartWaiting();
  // Calls `next` once the file is made. After a failure, which the job reports, the recording
  // leaves.
  void Step(const tree::SourceEntry& entry, const tree::ViewFile& file,
            std::function<void(const ContentPtr&)> next);
  void Start(const tree::SourceEntry& entry);
  void ArchiveView(const tree::SourceEntry& entry, const ContentPtr& view);
  void Leave(const std::string& path);

  const Config& config_;
  tree::Views& views_;
  const Archive archive_;
  const std::shared_ptr<Inbox> inbox_;  // Shared with jobs, which may outlive this.
  const std::function<void(const std::string&)> on_changed_;
  std::deque<std::string> order_;  // Of the paths in `waiting_`.
  std::map<std::string, tree::SourceEntry> waiting_;
  std::map<std::string, index::RecordingId> active_;
  std::atomic<size_t> size_ = 0;
};

}  // namespace unwindfs::upkeep
