// The files in the cache's views/ directory. Any thread may call it.
//
// A file is written under a random name and is published by the commit of the row that names it, so
// a file without a row is unfinished or left over. Whoever writes or reads one holds a shared flock
// on it, and eviction and sweeping remove only those that they can lock exclusively.
//
// Nothing is synced. Instead a row holds the file's checksum and a stamp made of its ctime and the
// boot id: when the stamp differs, the file may have been changed or cut short, and is checked.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "index/cache.h"
#include "index/database.h"
#include "index/sqlite.h"

namespace unwindfs::index {

struct FileRow {
  std::string name;
  uint64_t size = 0;
  uint64_t checksum = 0;
  uint64_t stamp = 0;

  static FileRow Of(const Rows& row) {
    return {row.Text(0), row.Uint(1), row.Uint(2), row.Uint(3)};
  }
};

// A file that is being written. It is removed unless it is kept.
class StagedFile {
 public:
  StagedFile(UniqueFd fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}
  StagedFile(StagedFile&& other) noexcept
      : fd_(std::move(other.fd_)), path_(std::exchange(other.path_, {})) {}
  StagedFile& operator=(StagedFile&& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~StagedFile() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  int fd() const { return fd_.get(); }
  std::string name() const { return path_.substr(path_.rfind('/') + 1); }
  void Keep() { path_.clear(); }
  UniqueFd TakeFd() { return std::move(fd_); }

 private:
  UniqueFd fd_;
  std::string path_;
};

class CacheFiles {
 public:
  CacheFiles(Database& database, uint64_t max_bytes);

  Result<StagedFile> Stage();
  // The row for a staged file that is now whole.
  Result<FileRow> Describe(const StagedFile& file, uint64_t checksum) const;

  enum class Check { kIfStampDiffers, kAlways };
  // Nothing if it has gone, or is damaged, in which case it is set aside and counted.
  Result<std::optional<CachedFile>> Open(const FileRow& row, Check check);
  void NoteUse(const std::string& name);
  // At once, since the recording has changed or gone. A reader keeps its descriptor.
  void Remove(const std::vector<std::string>& names);
  // A transaction that lists files, which are removed after its commit.
  Result<> WriteAndRemove(
      const std::function<void(Connection&, std::vector<std::string>& dead_files)>& body);
  Result<> ForgetFiles(const std::vector<std::string>& names);  // In the index.

  enum class Evict { kAny, kOnlySums };
  // Evicts the least recently used of the files that nobody has open. Returns the bytes freed.
  Result<uint64_t> EvictDownTo(uint64_t bytes, Evict which = Evict::kAny);
  Result<> SaveUses();
  // Removes the files that have neither a row nor a writer.
  Result<> Sweep();

  uint64_t max_bytes() const { return max_bytes_; }
  uint64_t damaged() const { return damaged_; }

 private:
  std::string PathOf(const std::string& name) const;
  uint64_t StampOf(const struct stat& status) const;
  void SetAside(const FileRow& row);

  Database& database_;
  const uint64_t max_bytes_;
  uint64_t boot_ = 0;
  std::atomic<uint64_t> damaged_ = 0;
  std::mutex eviction_mutex_;
  std::mutex uses_mutex_;
  // Kept here until SaveUses, so that opening a file writes nothing.
  std::map<std::string, int64_t> unsaved_uses_ns_;
  std::map<std::string, uint64_t> unsaved_stamps_;
};

}  // namespace unwindfs::index
