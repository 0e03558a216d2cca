// Cache::Prune: drops the rows of recordings that stay missing, and follows those that have moved.
#include <map>

#include <unistd.h>
#include "convert/base/clock.h"
#include "convert/base/text.h"
#include "index/cache.h"
#include "index/cache_files.h"
#include "index/database.h"
#include "index/recording_rows.h"
#include "index/recording_search.h"
#include "index/sums.h"

namespace unwindfs::index {
namespace {

std::vector<IndexedRecording> LoadIndexedRecordings(Connection& db) {
  std::vector<IndexedRecording> recordings;
  Rows rows = db.Query(
      "SELECT id, device, inode, size, ctime_ns, owner, path, root, root_stamp, missing_since_ns,"
      " fingerprint, EXISTS (SELECT * FROM artifacts WHERE recording = id) FROM recordings");
  while (rows.Next()) {
    recordings.push_back(
        {.row = RowId{rows.Int(0)},
         .id = {rows.Uint(1), rows.Uint(2), rows.Uint(3), rows.Int(4),
                static_cast<uid_t>(rows.Int(5))},
         .place = {rows.Text(6), rows.Text(7)},
         .root_stamp = rows.Uint(8),
         .missing_since_ns = rows.IsNull(9) ? std::nullopt : std::optional(rows.Int(9)),
         .fingerprint = rows.IsNull(10) ? std::nullopt : std::optional(rows.Uint(10)),
         .has_artifacts = rows.Int(11) != 0});
  }
  return recordings;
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
