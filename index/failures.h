// Everything that is remembered about failed jobs: which not to try again yet, and which to show in
// `status`. Any thread may call it.
//
// A bad recording is stored in the index, until it changes. Any other cause, such as a full disk or
// a limit on the worker, is held in memory for a while: the disk may be what failed, and a restart
// may bring other limits.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/result.h"
#include "index/recording_id.h"

namespace unwindfs::index {

class Connection;
class Database;

// A failure as the readers of a mount are told of it.
struct ShownFailure {
  RecordingId id;
  std::string path;   // Of the recording, in SOURCE.
  std::string label;  // The path in the mount of what could not be made.
  std::string message;
};

class Failures {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Failures(Database& database) : database_(database) {}

  // Keeps the job from being tried again, for as long as the error's cause calls for.
  void Remember(const RecordingId& id, const std::string& path, const std::string& key,
                const Error& error);
  void Hold(const RecordingId& id, const std::string& key, Error error, Clock::time_point until);
  // Stored callchains are left alone, since the recording may change back.
  Result<> StoreBadInput(const RecordingId& id, const std::string& path, const std::string& key,
                         const std::string& message);

  // Lists the failure until its file is made. False if the recording has failed with that message
  // before, as everything that is made of a bad one does.
  bool Show(const std::string& key, ShownFailure failure);
  void Unshow(const std::string& label);
  std::vector<ShownFailure> Shown() const;  // The latest 64, oldest first.

  // These two are part of a transaction. Find gives the error of a job that is not yet due again.
  std::optional<Error> Find(Connection& db, const RecordingId& id, const std::string& key) const;
  void Clear(Connection& db, const RecordingId& id, const std::string& key);

 private:
  struct Entry {
    Error error;
    Clock::time_point held_until;
    std::optional<ShownFailure> shown;
    uint64_t shown_number = 0;
  };

  void DropExpired();

  Database& database_;
  mutable std::mutex mutex_;
  std::map<std::pair<RecordingId, std::string>, Entry> entries_;
  uint64_t shown_count_ = 0;
};

}  // namespace unwindfs::index
