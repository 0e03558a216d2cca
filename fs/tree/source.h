// SOURCE, as far as the mount may see it: its directories and its recordings. Any thread may call.
//
// Every call resolves its whole path anew and follows no symlink and no "..", so nothing that is
// done under SOURCE leads outside it. No descriptor is kept, so SOURCE's filesystem can be
// unmounted and come back. Paths are relative to SOURCE, and errors name no other. No call waits
// for long on a filesystem that hangs: it fails with ETIMEDOUT.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/tree/stall_guard.h"
#include "index/recording_id.h"

namespace unwindfs::tree {

inline constexpr std::string_view kViewsName = ".views";

struct SourceEntry {
  std::string path;
  struct stat status {};                        // Of `data`, for a recording that is a directory.
  std::optional<index::RecordingId> recording;  // Unset for a plain directory.
  bool is_profile = false;                      // By its magic, and so perhaps not a sound one.
};

struct SourceListing {
  struct stat status {};  // Of the directory itself.
  std::vector<SourceEntry> entries;
  std::vector<std::string> unreadable;  // Paths that the daemon may not look into.
  // Directories that do not answer. They are among the entries too, with no status.
  std::vector<std::string> stalled;
};

class Source {
 public:
  // Both are absolute and free of symlinks. `hidden` is left out, should it lie under `root`.
  Source(std::string root, std::string hidden);

  const std::string& root() const { return root_; }
  index::RecordingPlace PlaceOf(std::string_view path) const;

  // These fail with ENOENT for all that is not shown, and with EIO when SOURCE is out of reach.
  Result<SourceEntry> Inspect(std::string_view path) const;
  Result<perf::RecordingFiles> OpenRecording(std::string_view path) const;
  Result<SourceListing> List(std::string_view path) const;
  Result<UniqueFd> OpenDirectory(std::string_view path) const;  // With O_PATH.

  // Lists `top` and the directories under it, skipping those that cannot be listed. `enter`, if
  // set, is called before each is listed.
  void Walk(std::string_view top, const std::function<void(const std::string& path)>& enter,
            const std::function<void(const SourceListing&)>& visit) const;

  // Logs one warning for a path, and only so many in all.
  void WarnOnce(std::string_view path, std::string_view warning) const;

 private:
  struct Shared;

  // Calls the method again, on a copy of this object that runs under the guard.
  template <typename T>
  Result<T> Guarded(Result<T> (Source::*method)(std::string_view) const,
                    std::string_view path) const;
  void WarnIfCompressed(int fd, std::string_view path) const;
  Result<UniqueFd> OpenChild(int directory_fd, std::string_view path, struct stat& status) const;
  std::optional<SourceEntry> InspectPlainFile(int directory_fd, std::string_view path) const;
  Result<SourceEntry> InspectChild(int directory_fd, std::string_view path) const;

  const std::string root_;
  const std::string hidden_;
  const std::shared_ptr<Shared> shared_;
  const StallGuard::Step* step_ = nullptr;  // Set in that copy.
};

}  // namespace unwindfs::tree
