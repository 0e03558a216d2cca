// The work that nobody asks for: with `eager`, converts each recording and stores its names once it
// is finished; with `archive`, archives each finished view. Any thread may call it.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "fs/config.h"
#include "fs/tree/scheduler.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/archive.h"
#include "fs/upkeep/watcher.h"

namespace unwindfs::upkeep {

class Finisher {
 public:
  // Starts at once. All three must outlive it. Stop `views` first, or it waits for their jobs.
  Finisher(const Config& config, const tree::Source& source, tree::Views& views);
  ~Finisher();

  // Has the recording looked at soon. `was_closed` says that its writer has just closed it.
  void Offer(const std::string& path, bool was_closed = false);
  size_t backlog() const { return steps_.size(); }

 private:
  using Clock = std::chrono::steady_clock;

  void Run();
  void Rescan();
  void Scan(const std::string& top);
  void Hear(const SourceChanges& changes);
  bool SourceWasReplaced();
  bool Settle(const std::string& path, bool was_closed);
  bool NeedsWork(const tree::SourceEntry& entry, bool was_closed);
  Result<> Finish(const tree::SourceEntry& entry);

  const Config& config_;
  const tree::Source& source_;
  tree::Views& views_;
  const Archive archive_;
  UniqueFd wake_;

  std::mutex mutex_;
  bool stopping_ = false;
  std::map<std::string, bool> offered_;

  // These belong to the thread.
  Watcher watcher_;
  std::map<std::string, bool> unfinished_;  // Each with its `was_closed`.
  Clock::time_point next_rescan_;
  std::pair<dev_t, ino_t> root_;

  // Each of its jobs sees one recording through the conversions that it needs, so that a reader
  // finds only a few of those ahead in `views`, and one of its threads free.
  tree::Scheduler steps_;
  std::thread thread_;
};

}  // namespace unwindfs::upkeep
