// Failures whose cause lies outside the recording, such as a full disk or a limit on the worker.
// They are held for a while and in memory only: the disk may be the cause, and a restart may bring
// other limits. Any thread may call it.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "index/recording_id.h"

namespace unwindfs::index {

class RecentFailures {
 public:
  using Clock = std::chrono::steady_clock;

  void Add(const RecordingId& id, std::string key, Error error, Clock::time_point until) {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    std::erase_if(failures_, [now](const auto& entry) { return entry.second.until <= now; });
    failures_[{id, std::move(key)}] = {.error = std::move(error), .until = until};
  }

  void Remove(const RecordingId& id, std::string key) {
    const std::lock_guard lock(mutex_);
    failures_.erase({id, std::move(key)});
  }

  std::optional<Error> Find(const RecordingId& id, std::string key) const {
    const std::lock_guard lock(mutex_);
    const auto found = failures_.find({id, std::move(key)});
    if (found == failures_.end() || found->second.until <= Clock::now()) return std::nullopt;
    return found->second.error;
  }

 private:
  struct Entry {
    Error error;
    Clock::time_point until;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<RecordingId, std::string>, Entry> failures_;
};

}  // namespace unwindfs::index
