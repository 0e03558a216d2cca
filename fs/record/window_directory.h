// Where windows are kept: DIR/2026-12-30/140000.data, by the start in UTC. A file gets its name
// once it is whole and on the disk, and nothing is ever written over. Any thread may call it.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <set>
#include <utility>
#include "convert/base/result.h"

namespace unwindfs::record {

struct Retention {
  std::optional<std::chrono::seconds> age;
  std::optional<uint64_t> bytes;
};

// As a path under DIR.
std::string WindowName(int64_t from_ns);

class WindowDirectory {
 public:
  // `on_created` is given each file and directory that this makes.
  WindowDirectory(std::string path, Retention retention,
                  std::function<void(const std::string&)> on_created)
      : path_(std::move(path)), retention_(retention), on_created_(std::move(on_created)) {}

  // Makes it, and fails if a window could not be written there.
  Result<> Prepare();
  // Copies the profile in `fd`, and gives its path. A name that is taken gets a number, as in
  // 140000_2.data. Times are times of day.
  Result<std::string> Add(int fd, int64_t from_ns, int64_t modified_ns);
  // Deletes the oldest windows, but never the newest, until the rest meet the retention.
  void Prune();

 private:
  struct Window {
    std::filesystem::path path;
    int64_t start = 0;  // In seconds, as is TrustedTime.
    uint64_t bytes = 0;
  };

  Result<> MakeDirectory(const std::filesystem::path& path) const;
  std::vector<Window> ListWindows();
  int64_t TrustedTime();

  const std::filesystem::path path_;
  const Retention retention_;
  const std::function<void(const std::string&)> on_created_;
  std::mutex mutex_;
  std::set<std::filesystem::path> own_;  // The windows that this has added.
  // Whether each file that is named like a window is one, by its inode and ctime.
  std::map<std::pair<uint64_t, int64_t>, bool> examined_;
  std::optional<int64_t> trusted_offset_ns_;  // From CLOCK_BOOTTIME to the time of day.
  int64_t trusted_at_ns_ = 0;
};

}  // namespace unwindfs::record
