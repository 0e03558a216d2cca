// What an archive holds, as its own files tell it. Any thread may call it.
//
// Of a profile it reads only the mark. Those that lack one have their headers read by a worker,
// once.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/job/job_request.h"
#include "fs/job/worker_runner.h"
#include "fs/tree/source.h"

namespace unwindfs::tree {

using ArchiveLinks = std::map<std::string, std::string>;  // The path of each link's target.

class Catalog {
 public:
  // Both must outlive it.
  Catalog(const Config& config, job::WorkerRunner& runner)
      : config_(config), runner_(runner), archive_(config.archive_dir, config.cache_dir) {}

  // Reads the directory again, unless that would take more than a 20th of the time. So what other
  // daemons have changed in a large archive shows a little late.
  Result<> Update();
  void Expire();
  void Add(const std::string& path, const profile::Outline& outline);

  // Calls `visit` on each profile of that owner's that may be of the outline's recording, until it
  // gives true. `path` is where the recording is in SOURCE.
  Result<> ForEachLike(const profile::Outline& outline, uid_t owner, const std::string& path,
                       const job::VisitArchived& visit);

  ArchiveLinks Links() const;
  // Whether its profiles are anonymous and none is standard, or that was once so.
  bool IsAnonymous() const;
  void RememberIfAnonymous() const;

 private:
  // Of the files without a mark, by their state. Nothing for one that is no view.
  using Surveyed = std::map<index::RecordingId, std::optional<profile::Outline>>;

  UniqueFd OpenView(const std::string& path) const;
  Result<Surveyed> Survey(const std::multimap<index::RecordingId, std::string>& unmarked);
  void Insert(const std::string& path, const profile::Outline& outline);
  std::vector<std::string> PathsLike(const profile::Outline& outline) const;

  const Config& config_;
  job::WorkerRunner& runner_;
  const Source archive_;

  mutable std::mutex mutex_;
  std::multimap<uint64_t, std::pair<std::string, profile::Outline>> by_span_;
  bool has_standard_ = false;
  bool has_anonymous_ = false;
  Surveyed surveyed_;
  ArchiveLinks links_;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace unwindfs::tree
