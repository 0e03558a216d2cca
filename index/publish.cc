#include "index/publish.h"

#include <array>
#include <thread>
#include <utility>

#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "convert/unwind/version.h"
#include "index/checksum.h"
#include "index/failures.h"
#include "index/fingerprint.h"

namespace unwindfs::index {
namespace {

// Frees the inode's number for a new row. A row with other callchains is that of a recording which
// may be elsewhere by now, or come back. It gets a number that no file has, and is left for its
// content to find it or for a prune to drop it.
void VacateInode(Connection& db, const Publication& publication, uint64_t checksum,
                 std::vector<std::string>& dead_files) {
  const RecordingId& id = publication.id;
  const RowId earlier{
      db.Number("SELECT id FROM recordings WHERE device = ? AND inode = ? AND owner = ?", id.device,
                id.inode, id.owner)};
  if (earlier == RowId{}) return;
  if (publication.likeness.has_grown || FindRecording(db, id) == earlier ||
      db.Number("SELECT checksum = ? FROM recordings WHERE id = ?", checksum, Raw(earlier)) != 0) {
    return DeleteRecording(db, earlier, dead_files);
  }
  DeleteArtifacts(db, earlier, Artifacts::kAll, dead_files);
  db.Run("UPDATE recordings SET inode = -id WHERE id = ?", Raw(earlier));
}

// The row that the publication belongs under, or nothing if that has been forgotten.
std::optional<RowId> StoreRecording(Connection& db, const Publication& publication,
                                    const NewRecording& recording,
                                    std::vector<std::string>& dead_files) {
  const RecordingId& id = publication.id;
  const StoredRecording* stored = publication.stored;
  const UnwindingRef* unwound = publication.unwound;
  if (unwound == nullptr && stored->is_current) {
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return std::nullopt;
    const uint64_t checksum = db.Number("SELECT checksum FROM recordings WHERE id = ?", Raw(*row));
    return checksum == stored->checksum ? row : std::nullopt;
  }
  // Read now, since another job may have added names after `stored` was loaded.
  int damaged = 0;
  const RowId same{
      db.Number("SELECT id FROM recordings WHERE size = ? AND owner = ? AND checksum = ?"
                " ORDER BY names_resolved DESC, named_ns DESC",
                id.size, id.owner, stored != nullptr ? stored->checksum : recording.checksum)};
  const StoredRecording known = LoadWithoutChains(db, same, damaged);

  VacateInode(db, publication, recording.checksum, dead_files);
  // The same file, from before it was restored or its device was renumbered.
  const RowId renumbered{
      db.Number("SELECT id FROM recordings"
                " WHERE path = ? AND inode IN (?, -id) AND owner = ? AND checksum = ?",
                publication.place.path, id.inode, id.owner, recording.checksum)};
  if (renumbered != RowId{}) DeleteRecording(db, renumbered, dead_files);

  const RowId row = InsertRecording(
      db, recording, unwound != nullptr ? *unwound : UnwindingRef::To(stored->unwinding));
  if (stored != nullptr) InsertNames(db, row, stored->names);
  InsertNames(db, row, known.names);
  db.Run("UPDATE recordings SET names_resolved = ? WHERE id = ?",
         unwound == nullptr && known.names_resolved, Raw(row));
  return row;
}

void StoreNames(Connection& db, RowId row, const Publication& publication,
                std::vector<std::string>& dead_files) {
  db.Run(
      "DELETE FROM names WHERE recording = ?1 AND substr(key, 1, 6) = CAST('notes ' AS BLOB)"
      " AND length(?2) > 0 AND substr(key, 1, length(?2)) != ?2",
      Raw(row), AsBytes(publication.notes_prefix));
  if (publication.resolves_all_names) {
    db.Run("UPDATE recordings SET names_resolved = 1 WHERE id = ?", Raw(row));
  }
  if (publication.new_names == nullptr || publication.new_names->empty()) return;
  InsertNames(db, row, *publication.new_names);
  if (!publication.has_names) return;  // They are the notes on a view.
  for (const RowId copy : FindCopies(db, row)) {
    if (copy != row) CopyNames(db, row, copy);
    DeleteArtifacts(db, copy, Artifacts::kWithNames, dead_files);
    db.Run("UPDATE recordings SET named_ns = ? WHERE id = ?", WallClockNs(), Raw(copy));
  }
}

void StoreArtifact(Connection& db, RowId row, const Publication& publication, const FileRow& file,
                   std::vector<std::string>& dead_files) {
  if (Rows earlier = db.Query("SELECT file FROM artifacts WHERE recording = ? AND key = ?",
                              Raw(row), publication.key);
      earlier.Next() && !earlier.IsNull(0)) {
    dead_files.push_back(earlier.Text(0));
  }
  db.Run("INSERT OR REPLACE INTO artifacts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", Raw(row),
         publication.key, file.size, file.checksum, file.name, file.stamp, WallClockNs(),
         publication.has_names, publication.lost_samples);
}

void LogDamage(const std::string& path) {
  Log(LogLevel::kWarning, "{}: stored callchains or names are damaged, and will be rebuilt", path);
}

}  // namespace

Result<UniqueFd> Cache::Lock(const RecordingId& id, RecordingLock lock,
                             const std::stop_token& stop) {
  const std::array<uint64_t, 3> words = {id.device, id.inode, static_cast<uint64_t>(lock)};
  // The kernel has no way to wait for a lock that another thread can end, short of a signal.
  while (!stop.stop_requested()) {
    UniqueFd held = TRY(database_->directory().TryLockSlot(Checksum(BytesOf<uint64_t>(words))));
    if (held) return held;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  errno = ECANCELED;
  return FailErrno("stopped");
}

Result<bool> Cache::IsUnwound(const RecordingId& id) {
  bool found = false;
  TRY(database_->Read([&](Connection& db) { found = FindRecording(db, id).has_value(); }));
  return found;
}

Result<Likeness> Cache::Examine(const RecordingId& id, const perf::RecordingFiles& files) {
  std::optional<std::pair<uint64_t, uint64_t>> earlier;
  TRY(database_->Read([&](Connection& db) {
    earlier.reset();
    Rows rows = db.Query(
        "SELECT size, fingerprint FROM recordings"
        " WHERE device = ? AND inode = ? AND owner = ? AND size < ?",
        id.device, id.inode, id.owner, id.size);
    if (rows.Next()) earlier.emplace(rows.Uint(0), rows.Uint(1));
  }));
  // The sizes that a directory's files had are not known, so its growth is taken on trust.
  const bool has_grown = earlier && (!files.parts.empty() ||
                                     TRY(FingerprintOf(files, earlier->first)) == earlier->second);
  return Likeness{.fingerprint = TRY(FingerprintOf(files, id.size)), .has_grown = has_grown};
}

Result<std::vector<StoredRecording>> Cache::LoadCandidates(const RecordingId& id,
                                                           const std::string& path,
                                                           uint64_t fingerprint) {
  std::vector<StoredRecording> candidates;
  int damaged = 0;
  TRY(database_->Read([&](Connection& db) {
    candidates.clear();
    damaged = 0;
    const std::optional<RowId> current = FindRecording(db, id);
    for (const RowId row : FindCandidates(db, id, path, fingerprint)) {
      std::optional<StoredRecording> stored = LoadRecording(db, row, damaged);
      if (!stored) {
        ++damaged;
        continue;
      }
      stored->is_current = row == current;
      candidates.push_back(*std::move(stored));
      if (row == current) break;
    }
  }));
  if (damaged > 0) LogDamage(path);
  return candidates;
}

Result<StoredRecording> Cache::LoadNames(const RecordingId& id, const std::string& path) {
  StoredRecording stored;
  int damaged = 0;
  TRY(database_->Read([&](Connection& db) {
    damaged = 0;
    const std::optional<RowId> row = FindRecording(db, id);
    stored = row ? LoadWithoutChains(db, *row, damaged) : StoredRecording();
  }));
  if (damaged > 0) LogDamage(path);
  stored.is_current = true;
  return stored;
}

Result<> Cache::Publish(const Publication& publication, StagedFile& file) {
  const FileRow file_row = TRY(files_->Describe(file, publication.file_checksum));
  const UnwindingRef* unwound = publication.unwound;
  const NewRecording recording{
      .id = publication.id,
      .path = publication.place.path,
      .root = RecordingRoot::Of(publication.place),
      .samples = publication.samples,
      .checksum = unwound != nullptr ? unwound->Checksum() : publication.stored->checksum,
      .fingerprint = publication.likeness.fingerprint,
      .unwinder = unwound != nullptr ? unwind::kUnwinderVersion : publication.stored->unwinder};
  std::vector<std::string> dead_files;
  std::optional<RowId> row;
  TRY(database_->Write([&](Connection& db) {
    dead_files.clear();
    row = StoreRecording(db, publication, recording, dead_files);
    if (row) {
      StoreNames(db, *row, publication, dead_files);
      StoreArtifact(db, *row, publication, file_row, dead_files);
    }
    failures_->Clear(db, publication.id, publication.key);
  }));
  if (row) file.Keep();
  files_->Remove(dead_files);
  if (const auto freed = files_->EvictDownTo(files_->max_bytes()); !freed) {
    Log(LogLevel::kWarning, "cannot evict: {}", freed.error().message);
  }
  return {};
}

}  // namespace unwindfs::index
