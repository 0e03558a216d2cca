
// What the `cache` commands ask of a Cache.
#include <algorithm>

#include "convert/base/log.h"
#include "index/cache.h"
#include "index/cache_files.h"
#include "index/recording_rows.h"

namespace unwindfs::index {
namespace {

// False if the callchains or names were damaged.
Result<bool> VerifyCallchains(Database& database, CacheFiles& files, const CacheEntry& entry) {
  const auto is_sound = [&entry](Connection& db) {
    const std::optional<RowId> row = FindRecording(db, entry.id);
    int damaged_names = 0;
    return !row || (LoadRecording(db, *row, damaged_names) && damaged_names == 0);
  };
  if (TRY(database.Read(is_sound))) return true;
  TRY(files.WriteAndRemove([&](Connection& db, std::vector<std::string>& dead_files) {
    const std::optional<RowId> row = FindRecording(db, entry.id);
    if (!row || is_sound(db)) return;
    int damaged_names = 0;
    const std::optional<StoredRecording> stored = LoadRecording(db, *row, damaged_names);
    if (!stored) return DeleteRecording(db, *row, dead_files);
    db.Run("DELETE FROM names WHERE recording = ?", Raw(*row));
    db.Run("UPDATE recordings SET names_resolved = 0 WHERE id = ?", Raw(*row));
    DeleteArtifacts(db, *row, dead_files);
    InsertNames(db, *row, stored->names);
  }));
  Log(LogLevel::kWarning, "{}: stored callchains or names are damaged: dropped, to be rebuilt",
      entry.path);
  return false;
}

}  // namespace

Result<std::vector<CacheEntry>> Cache::List() {
  std::vector<CacheEntry> entries;
  TRY(database_->Read([&](Connection& db) {
    entries.clear();
    Rows rows = db.Query(
        "SELECT device, inode, r.size, ctime_ns, owner, path, samples,"
        " (SELECT count(*) FROM binaries b WHERE b.recording = id AND status IN (?, ?)),"
        " count(file), sum(a.size), names_resolved, missing_since_ns IS NOT NULL,"
        " EXISTS (SELECT * FROM artifacts WHERE recording = id AND is_input) FROM recordings r"
        " LEFT JOIN artifacts a ON a.recording = id AND file IS NOT NULL AND a.size > 0"
        " GROUP BY id",
        static_cast<int>(BinaryStatus::kMissing), static_cast<int>(BinaryStatus::kChanged));
    while (rows.Next()) {
      entries.push_back({.id = {rows.Uint(0), rows.Uint(1), rows.Uint(2), rows.Int(3),
                                static_cast<uid_t>(rows.Int(4))},
                         .path = rows.Text(5),
                         .samples = rows.Uint(6),
                         .missed_binaries = rows.Uint(7),
                         .files = rows.Uint(8),
                         .file_bytes = rows.Uint(9),
                         .names_resolved = rows.Int(10) != 0,
                         .is_missing = rows.Int(11) != 0,
                         .is_in_place = rows.Int(12) != 0});
    }
    Rows failed = db.Query(
        "SELECT device, inode, size, max(ctime_ns), path, message FROM failures"
        " GROUP BY device, inode");
    while (failed.Next()) {
      entries.push_back({.id = {failed.Uint(0), failed.Uint(1), failed.Uint(2), failed.Int(3)},
                         .path = failed.Text(4),
                         .error = failed.Text(5)});
    }
  }));
  std::ranges::stable_sort(entries, {}, &CacheEntry::path);
  return entries;
}

Result<std::vector<pipeline::BinaryUse>> Cache::StoredBinaries(const RecordingId& id) {
  return database_->Read(
      [&](Connection& db) { return LoadBinaries(db, FindRecording(db, id).value_or(RowId{})); });
}

Result<> Cache::Forget(const RecordingId& id) {
  return files_->WriteAndRemove([&](Connection& db, std::vector<std::string>& dead_files) {
    if (const std::optional<RowId> row = FindRecording(db, id)) {
      for (const RowId copy : FindCopies(db, *row)) DeleteRecording(db, copy, dead_files);
    }
    db.Run("DELETE FROM failures WHERE device = ? AND inode = ?", id.device, id.inode);
  });
}

Result<VerifySummary> Cache::Verify() {
  VerifySummary summary;
  TRY(database_->CheckIntegrity());
  const std::vector<CacheEntry> entries = TRY(List());
  for (const CacheEntry& entry : entries) {
    if (entry.error) continue;
    ++summary.recordings;
    if (!TRY(VerifyCallchains(*database_, *files_, entry))) ++summary.problems;
  }
  const std::vector<FileRow> files = TRY(database_->Read([](Connection& db) {
    return db.Query("SELECT file, size, checksum, stamp FROM files").All(FileRow::Of);
  }));
  for (const FileRow& file : files) {
    if (TRY(files_->Open(file, CacheFiles::Check::kAlways)) && file.size > 0) ++summary.files;
  }
  TRY(files_->Sweep());
  // Since the cache was opened, which may itself have found the index damaged.
  summary.problems += database_->recoveries() + files_->damaged();
  return summary;
}

}  // namespace unwindfs::index
