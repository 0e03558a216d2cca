#include "index/publish.h"

#include <array>
#include <thread>

#include "convert/base/log.h"
#include "index/checksum.h"
#include "index/failures.h"

namespace unwindfs::index {
namespace {

// Frees the inode's number for a new row. A row with another path and other callchains may be that
// of a recording which was restored from a copy, or whose device was renumbered. It gets a number
// that no file has, and is left for its path to find it or for a prune to drop it.
void VacateInode(Connection& db, const NewRecording& recording,
                 std::vector<std::string>& dead_files) {
  const RecordingId& id = recording.id;
  db.Run(
      "UPDATE recordings SET inode = -id"
      " WHERE device = ? AND inode = ? AND owner = ? AND path != ? AND checksum != ?",
      id.device, id.inode, id.owner, recording.path, recording.checksum);
  const RowId earlier{
      db.Number("SELECT id FROM recordings WHERE device = ? AND inode = ? AND owner = ?", id.device,
                id.inode, id.owner)};
  if (earlier != RowId{}) DeleteRecording(db, earlier, dead_files);
}

// The row that the publication belongs under, or nothing if that has been forgotten.
std::optional<RowId> StoreRecording(Connection& db, const Publication& publication,
                                    const NewRecording& recording,
                                    std::vector<std::string>& dead_files) {
  const RecordingId& id = publication.id;
  const StoredRecording* stored = publication.stored;
  if (stored != nullptr && stored->is_current) {
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return std::nullopt;
    const uint64_t checksum = db.Number("SELECT checksum FROM recordings WHERE id = ?", Raw(*row));
    return checksum == stored->checksum ? row : std::nullopt;
  }
  VacateInode(db, recording, dead_files);
  if (stored == nullptr) return InsertRecording(db, recording, *publication.unwound);

  // The same file, from before its device was renumbered. No prune would find it again.
  const RowId renumbered{
      db.Number("SELECT id FROM recordings"
                " WHERE path = ? AND inode IN (?, -id) AND owner = ? AND checksum = ?",
                publication.place.path, id.inode, id.owner, stored->checksum)};
  if (renumbered != RowId{}) DeleteRecording(db, renumbered, dead_files);
  const RowId row = InsertRecording(db, recording, UnwindingRef::To(stored->unwinding));
  InsertNames(db, row, stored->names);
  db.Run("UPDATE recordings SET names_resolved = ? WHERE id = ?", stored->names_resolved, Raw(row));
  return row;
}

void StoreArtifact(Connection& db, RowId row, const Publication& publication, const FileRow& file,
                   std::vector<std::string>& dead_files) {
  if (publication.new_names != nullptr) InsertNames(db, row, *publication.new_names);
  if (publication.resolves_all_names) {
    db.Run("UPDATE recordings SET names_resolved = 1 WHERE id = ?", Raw(row));
  }
  if (Rows earlier = db.Query("SELECT file FROM artifacts WHERE recording = ? AND key = ?",
                              Raw(row), publication.key);
      earlier.Next() && !earlier.IsNull(0)) {
    dead_files.push_back(earlier.Text(0));
  }
  db.Run("INSERT OR REPLACE INTO artifacts VALUES (?, ?, ?, ?, ?, ?, ?)", Raw(row), publication.key,
         file.size, file.checksum, file.name, file.stamp, WallClockNs());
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

Result<std::vector<StoredRecording>> Cache::LoadCandidates(const RecordingId& id,
                                                           const std::string& path) {
  std::vector<StoredRecording> candidates;
  int damaged = 0;
  TRY(database_->Read([&](Connection& db) {
    candidates.clear();
    damaged = 0;
    const std::optional<RowId> current = FindRecording(db, id);
    for (const RowId row : FindCandidates(db, id, path)) {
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
  const NewRecording recording{.id = publication.id,
                               .path = publication.place.path,
                               .root = RecordingRoot::Of(publication.place),
                               .samples = publication.samples,
                               .checksum = publication.stored != nullptr
                                               ? publication.stored->checksum
                                               : publication.unwound->Checksum()};
  std::vector<std::string> dead_files;
  std::optional<RowId> row;
  TRY(database_->Write([&](Connection& db) {
    dead_files.clear();
    row = StoreRecording(db, publication, recording, dead_files);
    if (row) StoreArtifact(db, *row, publication, file_row, dead_files);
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
