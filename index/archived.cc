// What the index remembers of archives. It only spares a daemon from comparing each recording
// again: an archive itself says what it holds.
#include "index/cache.h"
#include "index/database.h"
#include "index/recording_rows.h"

namespace unwindfs::index {

Result<ArchivedState> Cache::LookupArchived(const RecordingId& id, const std::string& archive) {
  ArchivedState state;
  TRY(database_->Read([&](Connection& db) {
    state = {};
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return;
    state.named_ns = db.Number("SELECT named_ns FROM recordings WHERE id = ?", Raw(*row));
    Rows rows =
        db.Query("SELECT path, view, named_ns FROM archived WHERE recording = ? AND archive = ?",
                 Raw(*row), archive);
    if (rows.Next()) state.note = {rows.Text(0), rows.Text(1), rows.Int(2)};
  }));
  return state;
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

Result<std::vector<std::string>> Cache::WithNamesToArchive(const std::string& archive,
                                                           int64_t since_ns) {
  std::vector<std::string> paths;
  TRY(database_->Read([&](Connection& db) {
    paths.clear();
    Rows rows = db.Query(
        "SELECT a.path FROM recordings r JOIN archived a ON recording = id AND archive = ?"
        " WHERE r.named_ns > ? AND r.named_ns != a.named_ns",
        archive, since_ns);
    while (rows.Next()) paths.push_back(rows.Text(0));
  }));
  return paths;
}

}  // namespace unwindfs::index
