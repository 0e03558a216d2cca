// Watches SOURCE for `eager` and `archive`, and gives each recording to the backlog once its writer
// has finished. Any thread may call it.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "fs/config.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/archiver.h"
#include "fs/upkeep/backlog.h"
#include "fs/upkeep/watcher.h"

namespace unwindfs::upkeep {

class Finisher {
 public:
  // Starts at once. All three must outlive it.
  Finisher(const Config& config, const tree::Source& source, tree::Views& views);
  ~Finisher();

  // For Views::OnConverted. It has the recording looked at soon, and for `warm` archives it at
  // once.
  void NoteRead(const tree::ViewRequest& request, const tree::JobContext& context);
  // The value of tree::kArchiveAttribute. Nothing without an archive, or a recording in SOURCE.
  std::optional<std::string> ArchiveState(const std::string& path) const;
  size_t backlog() const { return backlog_.size(); }

 private:
  using Clock = std::chrono::steady_clock;

  void Check(const std::string& path);
  void Run();
  void Rescan();
  void Scan(const std::string& top);
  void NoteChanges(const SourceChanges& changes);
  void NoteLateNames();
  bool SourceWasReplaced();
  // Nothing if there is no longer a recording of its own at that path.
  std::optional<bool> HasFinished(const tree::SourceEntry& entry, bool was_closed) const;
  bool QueueIfFinished(const std::string& path, bool was_closed);

  const tree::Source& source_;
  const std::shared_ptr<Archiver> archiver_;  // Null without an archive.
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();

  // These belong to the thread.
  bool stopping_ = false;
  Watcher watcher_;
  std::map<std::string, bool> unfinished_;  // True if a writer was seen to close it.
  Clock::time_point next_rescan_;
  int64_t names_checked_ns_ = 0;
  std::pair<dev_t, ino_t> root_;
  Backlog backlog_;

  std::thread thread_;
};

}  // namespace unwindfs::upkeep
