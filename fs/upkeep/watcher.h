// Hears from inotify of what changes in SOURCE. One thread at a time may call it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "convert/base/unique_fd.h"
#include "fs/tree/source.h"

namespace unwindfs::upkeep {

struct SourceChanges {
  std::vector<std::string> written;      // Closed by a writer, or moved into place.
  std::vector<std::string> linked;       // New names, of files that may still be open.
  std::vector<std::string> directories;  // New ones, which nothing watches yet.
  bool lost = false;                     // Only a rescan can tell what has happened.
};

class Watcher {
 public:
  explicit Watcher(const tree::Source& source);

  // Call it before listing the directory, so that nothing falls between the two.
  void Watch(const std::string& directory);
  // Around a scan that watches every directory. Drops the watches that the scan did not renew.
  void BeginScan();
  void EndScan();

  // False when some directory cannot be watched, or can change unheard.
  bool hears_everything() const { return hears_everything_; }
  int fd() const { return inotify_.get(); }  // Readable when Drain has something; may be -1.
  SourceChanges Drain();

 private:
  void Classify(int watch, uint32_t mask, const char* name, SourceChanges& changes);

  const tree::Source& source_;
  UniqueFd inotify_;
  std::map<int, std::string> directories_;
  std::map<int, std::string> before_scan_;
  bool hears_everything_ = true;
};

}  // namespace unwindfs::upkeep
