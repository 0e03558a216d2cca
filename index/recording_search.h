// Finds out what became of the recordings in the index. Callchains cannot be made again once their
// binaries are gone, so a recording counts as missing only on evidence: its root is the directory
// that it was, its filesystem is there, and a walk of every known root finds neither its inode nor
// a copy of it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "index/recording_id.h"
#include "index/recording_rows.h"

namespace unwindfs::index {

using Inode = std::pair<uint64_t, uint64_t>;  // Device and number.

struct IndexedRecording {
  RowId row;
  RecordingId id;
  RecordingPlace place;
  uint64_t root_stamp = 0;
  std::optional<int64_t> missing_since_ns;
  std::optional<uint64_t> fingerprint;
  bool has_artifacts = false;
};

enum class Presence { kPresent, kMoved, kMissing, kUnreachable };

struct Whereabouts {
  Presence presence;
  RecordingPlace new_place;             // For kMoved.
  std::optional<uint64_t> copy_device;  // For kMoved, if what was found is a copy.
};

// It walks the roots at most once, so make one for each pass over the index.
class RecordingSearch {
 public:
  RecordingSearch(const std::vector<IndexedRecording>& recordings, const std::string& extra_root);

  // Unless it `may_walk`, a recording that is not at its path counts as missing.
  Whereabouts Locate(const IndexedRecording& recording, bool may_walk);

 private:
  using OwnerAndSize = std::pair<uid_t, uint64_t>;
  struct Found {
    RecordingPlace place;
    uint64_t size = 0;
  };

  void NoteIfUnindexed(const RecordingId& id, const char* path, const std::string& root);
  void Walk(std::string root);

  std::set<std::string> roots_;
  std::set<Inode> known_;
  std::set<RecordingId> current_;
  std::set<OwnerAndSize> sizes_;
  bool walked_ = false;
  std::map<Inode, Found> found_;
  std::multimap<OwnerAndSize, std::pair<RecordingPlace, uint64_t>> unindexed_;  // With the device.
  std::set<std::string> incomplete_;
};

}  // namespace unwindfs::index
