// Cache::Prune: drops the rows of recordings that stay missing, and follows those that have moved.
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/clock.h"
#include "convert/base/text.h"
#include "index/cache.h"
#include "index/cache_files.h"
#include "index/database.h"
#include "index/recording_id.h"
#include "index/recording_rows.h"
#include "index/sums.h"

namespace unwindfs::index {
namespace {

// Finds out what became of the recordings in the index. Callchains cannot be made again once their
// binaries are gone, so a recording counts as missing only on evidence: its root is the directory
// that it was, its filesystem is there, and a walk of every known root finds neither its inode nor
// a copy of it.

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

bool IsAbsence(int errno_value) { return errno_value == ENOENT || errno_value == ENOTDIR; }

// A filesystem that has been unmounted leaves a directory of another device.
bool IsFilesystemThere(const IndexedRecording& recording) {
  const uint64_t stamp = RecordingRoot::StampAt(recording.place.root);
  if (stamp == 0 || stamp != recording.root_stamp) return false;
  struct stat status {};
  std::string path = recording.place.path;
  while (path.find('/') != std::string::npos) {
    path.resize(path.rfind('/'));
    if (stat((path + "/").c_str(), &status) == 0) return status.st_dev == recording.id.device;
    if (!IsAbsence(errno)) break;
  }
  return false;
}

// A recording from version 1 has no fingerprint, and any file of its size may be a copy.
bool MayBeACopy(const IndexedRecording& recording, const std::string& path) {
  if (!recording.fingerprint) return true;
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
  const Result<perf::RecordingFiles> files = perf::RecordingFiles::FromFd(std::move(fd), path);
  return files && FingerprintOf(*files, recording.id.size) == *recording.fingerprint;
}

bool IsFuse(const char* path) {
  struct statfs facts {};
  return statfs(path, &facts) != 0 || facts.f_type == FUSE_SUPER_MAGIC;
}

// It walks the roots at most once, so make one for each pass over the index.
class RecordingSearch {
 public:
  RecordingSearch(const std::vector<IndexedRecording>& recordings, const std::string& extra_root) {
    if (!extra_root.empty()) roots_.insert(extra_root);
    for (const IndexedRecording& recording : recordings) {
      roots_.insert(recording.place.root);
      known_.emplace(recording.id.device, recording.id.inode);
      current_.insert(recording.id);
      sizes_.emplace(recording.id.owner, recording.id.size);
    }
  }

  // Unless it `may_walk`, a recording that is not at its path counts as missing.
  Whereabouts Locate(const IndexedRecording& recording, bool may_walk) {
    if (const std::optional<RecordingId> there = RecordingId::At(recording.place.path)) {
      const bool same_number = there->inode == recording.id.inode;
      if (same_number && there->device == recording.id.device) return {Presence::kPresent};
      // Restored from a copy, or on a renumbered device. Its next conversion will tell. That some
      // row has its inode tells nothing: a copy often gets the one that its neighbour gave up.
      const bool may_be_same = same_number || there->size == recording.id.size;
      if (may_be_same && !current_.contains(*there)) return {Presence::kPresent};
    } else if (!IsAbsence(errno)) {
      return {Presence::kUnreachable};
    }
    if (!may_walk)
      return {IsFilesystemThere(recording) ? Presence::kMissing : Presence::kUnreachable};
    if (!std::exchange(walked_, true)) {
      for (const std::string& root : roots_) Walk(root);
    }
    if (const auto found = found_.find({recording.id.device, recording.id.inode});
        found != found_.end() && found->second.size <= recording.id.size) {
      // A file of another size has been given the inode, unless it is part of a directory.
      const RecordingPlace& place = found->second.place;
      if (found->second.size == recording.id.size) return {Presence::kMoved, place};
      if (place.path.ends_with("/data")) {
        return {Presence::kMoved, {place.path.substr(0, place.path.size() - 5), place.root}};
      }
    }
    for (auto [at, end] = unindexed_.equal_range({recording.id.owner, recording.id.size});
         at != end; ++at) {
      const auto& [place, device] = at->second;
      if (MayBeACopy(recording, place.path)) return {Presence::kMoved, place, device};
    }
    const auto holds_it = [&recording](const std::string& root) {
      return IsWithin(recording.place.path, root);
    };
    const bool is_sure =
        std::ranges::none_of(incomplete_, holds_it) && IsFilesystemThere(recording);
    return {is_sure ? Presence::kMissing : Presence::kUnreachable};
  }

 private:
  using OwnerAndSize = std::pair<uid_t, uint64_t>;
  struct Found {
    RecordingPlace place;
    uint64_t size = 0;
  };

  void NoteIfUnindexed(const RecordingId& id, const char* path, const std::string& root) {
    if (!sizes_.contains({id.owner, id.size}) || current_.contains(id)) return;
    unindexed_.insert({{id.owner, id.size}, {{path, root}, id.device}});
  }

  // It enters only FUSE mounts that hold recordings, which keeps it out of one of unwindfs.
  void Walk(std::string root) {
    const std::array<char*, 2> paths = {root.data(), nullptr};
    const std::unique_ptr<FTS, int (*)(FTS*)> walk(
        fts_open(paths.data(), FTS_PHYSICAL | FTS_NOCHDIR | FTS_COMFOLLOW, nullptr), fts_close);
    std::set<uint64_t> devices;
    for (const auto& [device, number] : known_) devices.insert(device);
    while (FTSENT* entry = walk ? fts_read(walk.get()) : nullptr) {
      const struct stat& status = *entry->fts_statp;
      if (entry->fts_info == FTS_D && entry->fts_level > 0) {
        if (!devices.contains(status.st_dev) && IsFuse(entry->fts_path)) {
          fts_set(walk.get(), entry, FTS_SKIP);
        } else if (const std::optional<RecordingId> id = RecordingId::At(entry->fts_path)) {
          NoteIfUnindexed(*id, entry->fts_path, root);
        }
      } else if (entry->fts_info == FTS_F) {
        NoteIfUnindexed(RecordingId::FromStat(status), entry->fts_path, root);
        if (!known_.contains({status.st_dev, status.st_ino})) continue;
        found_.insert({{status.st_dev, status.st_ino},
                       {{entry->fts_path, root}, static_cast<uint64_t>(status.st_size)}});
      } else if (entry->fts_errno != 0 && !IsAbsence(entry->fts_errno) &&
                 (entry->fts_errno != EACCES || entry->fts_level == 0)) {
        incomplete_.insert(root);  // Not for the likes of lost+found, which is never readable.
      }
    }
    if (!walk || errno != 0) incomplete_.insert(root);
  }

  std::set<std::string> roots_;
  std::set<Inode> known_;
  std::set<RecordingId> current_;
  std::set<OwnerAndSize> sizes_;
  bool walked_ = false;
  std::map<Inode, Found> found_;
  std::multimap<OwnerAndSize, std::pair<RecordingPlace, uint64_t>> unindexed_;  // With the device.
  std::set<std::string> incomplete_;
};

std::vector<IndexedRecording> LoadIndexedRecordings(Connection& db) {
  Rows rows = db.Query(
      "SELECT id, device, inode, size, ctime_ns, owner, path, root, root_stamp, missing_since_ns,"
      " fingerprint, EXISTS (SELECT * FROM artifacts WHERE recording = id) FROM recordings");
  return rows.All([&](const Rows&) -> IndexedRecording {
    return {.row = RowId{rows.Int(0)},
            .id = {rows.Uint(1), rows.Uint(2), rows.Uint(3), rows.Int(4),
                   static_cast<uid_t>(rows.Int(5))},
            .place = {rows.Text(6), rows.Text(7)},
            .root_stamp = rows.Uint(8),
            .missing_since_ns = rows.IsNull(9) ? std::nullopt : std::optional(rows.Int(9)),
            .fingerprint = rows.IsNull(10) ? std::nullopt : std::optional(rows.Uint(10)),
            .has_artifacts = rows.Int(11) != 0};
  });
}

// These cost only a retry, so they go as soon as their file is not in its place.
Result<> PruneFailures(Database& database) {
  std::map<Inode, std::string> failed;
  TRY(database.Read([&](Connection& db) {
    Rows rows = db.Query("SELECT device, inode, path FROM failures");
    while (rows.Next()) failed[{rows.Uint(0), rows.Uint(1)}] = rows.Text(2);
  }));
  std::erase_if(failed, [](const auto& entry) {
    const std::optional<RecordingId> there = RecordingId::At(entry.second);
    return there && entry.first == Inode{there->device, there->inode};
  });
  if (failed.empty()) return {};
  return database.Write([&](Connection& db) {
    for (const auto& [inode, path] : failed) {
      db.Run("DELETE FROM failures WHERE device = ? AND inode = ?", inode.first, inode.second);
    }
  });
}

void NoteWhereabouts(Connection& db, const IndexedRecording& recording,
                     const Whereabouts& whereabouts) {
  const int64_t row = Raw(recording.row);
  if (whereabouts.presence == Presence::kMissing) {
    db.Run("UPDATE recordings SET missing_since_ns = coalesce(missing_since_ns, ?) WHERE id = ?",
           WallClockNs(), row);
    return;
  }
  db.Run("UPDATE recordings SET missing_since_ns = NULL WHERE id = ?", row);
  if (whereabouts.presence != Presence::kMoved) return;
  const RecordingRoot root = RecordingRoot::Of(whereabouts.new_place);
  db.Run("UPDATE recordings SET path = ?, root = ?, root_stamp = ? WHERE id = ?",
         whereabouts.new_place.path, root.path, root.stamp, row);
  if (!whereabouts.copy_device) return;
  db.Run("UPDATE recordings SET device = ?, inode = -id WHERE id = ?", *whereabouts.copy_device,
         row);
}

}  // namespace

Result<PruneSummary> Cache::Prune(const PruneOptions& options) {
  const std::vector<IndexedRecording> recordings = TRY(database_->Read(LoadIndexedRecordings));
  RecordingSearch search(recordings, options.root);
  PruneSummary summary;
  for (const IndexedRecording& recording : recordings) {
    if (!options.root.empty() && !IsWithin(recording.place.path, options.root)) continue;
    const int64_t now_ns = WallClockNs();
    const std::chrono::nanoseconds missing_for(now_ns -
                                               recording.missing_since_ns.value_or(now_ns));
    const Whereabouts whereabouts =
        search.Locate(recording, !recording.missing_since_ns || missing_for >= options.grace);
    const bool drop_files = whereabouts.presence == Presence::kMissing && recording.has_artifacts &&
                            missing_for >= kRescanTime;
    const bool drop =
        whereabouts.presence == Presence::kUnreachable
            ? options.drop_unreachable
            : whereabouts.presence == Presence::kMissing && missing_for >= options.grace;
    if (!drop && whereabouts.presence == Presence::kUnreachable) ++summary.unreachable;
    const bool is_noted =
        (whereabouts.presence == Presence::kMissing) == recording.missing_since_ns.has_value();
    if (!drop && !drop_files && is_noted && whereabouts.presence != Presence::kMoved) continue;

    TRY(files_->WriteAndRemove([&](Connection& db, std::vector<std::string>& dead_files) {
      // A job may have replaced the row since it was read.
      if (FindRecording(db, recording.id) != recording.row) return;
      if (drop_files) DeleteArtifacts(db, recording.row, dead_files);
      if (!drop) return NoteWhereabouts(db, recording, whereabouts);
      DeleteRecording(db, recording.row, dead_files);
      ++summary.deleted;
    }));
  }
  TRY(PruneFailures(*database_));
  if (options.root.empty()) {
    TRY(sums_->DropOrphans(
        "", [](const std::string& path) { return access(path.c_str(), F_OK) == 0; }));
  }
  if (summary.deleted > 0) {
    TRY(database_->Write([](Connection& db) { db.RunScript("PRAGMA incremental_vacuum"); }));
  }
  return summary;
}

}  // namespace unwindfs::index
