// What the index remembers of archives. It only spares a daemon from comparing each recording
// again: an archive itself says what it holds.
#include "index/cache.h"
#include "index/cache_files.h"
#include "index/database.h"
#include "index/recording_rows.h"

namespace unwindfs::index {

Result<ArchivedState> Cache::LookupArchived(const RecordingId& id, const std::string& archive) {
  return database_->Read([&](Connection& db) {
    ArchivedState state;
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return state;
    state.named_ns = db.Number("SELECT named_ns FROM recordings WHERE id = ?", Raw(*row));
    Rows rows =
        db.Query("SELECT path, view, named_ns FROM archived WHERE recording = ? AND archive = ?",
                 Raw(*row), archive);
    if (rows.Next()) state.note = {rows.Text(0), rows.Text(1), rows.Int(2)};
    return state;
  });
}

Result<> Cache::NoteArchived(const RecordingId& id, const std::string& archive,
                             const ArchivedNote& note) {
  return database_->Write([&](Connection& db) {
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return;
    db.Run("INSERT OR REPLACE INTO archived VALUES (?, ?, ?, ?, ?)", Raw(*row), archive, note.path,
           note.view, note.named_ns);
  });
}

Result<> Cache::NoteArchivedCtime(const RecordingId& id, int64_t ctime_ns, bool may_have_more) {
  const auto outdated_row = [&](Connection& db) {
    const std::optional<RowId> row = FindRecording(db, id);
    const bool is_outdated =
        row &&
        db.Number("SELECT archive_ctime_ns FROM recordings WHERE id = ?", Raw(*row)) != ctime_ns;
    return is_outdated ? row : std::nullopt;
  };
  if (!TRY(database_->Read(outdated_row))) return {};
  return files_->WriteAndRemove([&](Connection& db, std::vector<std::string>& dead_files) {
    const std::optional<RowId> row = outdated_row(db);
    if (!row) return;
    db.Run("UPDATE recordings SET archive_ctime_ns = ? WHERE id = ?", ctime_ns, Raw(*row));
    if (may_have_more) DeleteArtifacts(db, *row, dead_files);
  });
}

Result<std::vector<std::string>> Cache::WithNamesToArchive(const std::string& archive,
                                                           int64_t since_ns) {
  return database_->Read([&](Connection& db) {
    Rows rows = db.Query(
        "SELECT a.path FROM recordings r JOIN archived a ON recording = id AND archive = ?"
        " WHERE r.named_ns > ? AND r.named_ns != a.named_ns",
        archive, since_ns);
    return rows.All(FirstText);
  });
}

}  // namespace unwindfs::index
