#include "index/publish.h"

#include <array>
#include <thread>
#include <utility>

#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "convert/unwind/version.h"
#include "index/checksum.h"
#include "index/failures.h"
#include "index/recording_id.h"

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
  DeleteArtifacts(db, earlier, dead_files);
  db.Run("UPDATE recordings SET inode = -id WHERE id = ?", Raw(earlier));
}

// The row that the publication belongs under, or nothing if that has been forgotten.
std::optional<RowId> StoreRecording(Connection& db, const Publication& publication,
                                    const RecordingRoot& root, uint64_t checksum,
                                    std::vector<std::string>& dead_files) {
  const RecordingId& id = publication.id;
  const StoredRecording* stored = publication.stored;
  const UnwindingRef* unwound = publication.unwound;
  if (!publication.is_view()) return FindRecording(db, id);
  if (unwound == nullptr && stored->is_current) {
    const std::optional<RowId> row = FindRecording(db, id);
    if (!row) return std::nullopt;
    const uint64_t current = db.Number("SELECT checksum FROM recordings WHERE id = ?", Raw(*row));
    return current == checksum ? row : std::nullopt;
  }
  // Read now, since another job may have added names after `stored` was loaded.
  int damaged = 0;
  const RowId same{
      db.Number("SELECT id FROM recordings WHERE size = ? AND owner = ? AND checksum = ?"
                " ORDER BY names_resolved DESC, named_ns DESC",
                id.size, id.owner, stored != nullptr ? stored->checksum : checksum)};
  const StoredRecording known = LoadWithoutChains(db, same, damaged);

  VacateInode(db, publication, checksum, dead_files);
  // The same file, from before it was restored or its device was renumbered.
  const RowId renumbered{
      db.Number("SELECT id FROM recordings"
                " WHERE path = ? AND inode IN (?, -id) AND owner = ? AND checksum = ?",
                publication.place.path, id.inode, id.owner, checksum)};
  if (renumbered != RowId{}) DeleteRecording(db, renumbered, dead_files);

  const UnwindingRef unwinding =
      unwound != nullptr ? *unwound : UnwindingRef::To(stored->unwinding);
  db.Run(
      "INSERT INTO recordings (device, inode, owner, size, ctime_ns, path, root, root_stamp,"
      " samples, digest, checksum, fingerprint, unwinder)"
      " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      id.device, id.inode, id.owner, id.size, id.ctime_ns, publication.place.path, root.path,
      root.stamp, publication.samples, BytesOf<uint64_t>(unwinding.digest), checksum,
      publication.likeness.fingerprint,
      unwound != nullptr ? unwind::kUnwinderVersion : stored->unwinder);
  const RowId row{db.Number("SELECT last_insert_rowid()")};
  InsertUnwinding(db, row, unwinding);
  if (stored != nullptr) InsertNames(db, row, stored->names);
  InsertNames(db, row, known.names);
  db.Run("UPDATE recordings SET names_resolved = ? WHERE id = ?",
         unwound == nullptr && known.names_resolved, Raw(row));
  return row;
}

// A view that has gained anything outdates all that was made of the recording before.
void StoreFindings(Connection& db, RowId row, const Publication& publication,
                   std::vector<std::string>& dead_files) {
  db.Run("UPDATE recordings SET date_ns = ? WHERE id = ?", publication.date_ns, Raw(row));
  if (publication.is_renewed) {
    db.Run("UPDATE recordings SET unwinder = ? WHERE id = ?", unwind::kUnwinderVersion, Raw(row));
  }
  if (publication.names_resolved) {
    db.Run("UPDATE recordings SET names_resolved = 1, lacks_jit_names = ? WHERE id = ?",
           publication.lacks_jit_names, Raw(row));
  }
  if (db.Number("SELECT checksum != ? FROM artifacts WHERE recording = ? AND key = ?",
                publication.file_checksum, Raw(row), publication.key) != 0) {
    DeleteArtifacts(db, row, dead_files);
  }
  if (publication.new_names == nullptr || publication.new_names->empty()) return;

  InsertNames(db, row, *publication.new_names);
  const symbols::StoredNames none;
  for (const RowId copy : FindCopies(db, row)) {
    if (copy != row) {
      AdvanceNames(db, copy, publication.stored != nullptr ? publication.stored->names : none,
                   *publication.new_names);
    }
    DeleteArtifacts(db, copy, dead_files);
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
  db.Run("INSERT OR REPLACE INTO artifacts VALUES (?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?)",
         Raw(row), publication.key, file.size, file.checksum, file.name, file.stamp, WallClockNs(),
         publication.lost_samples, publication.is_input);
}

}  // namespace

Result<UniqueFd> Cache::Lock(const RecordingId& id, const std::stop_token& stop) {
  const std::array<uint64_t, 2> words = {id.device, id.inode};
  // The kernel has no way to wait for a lock that another thread can end, short of a signal.
  while (!stop.stop_requested()) {
    UniqueFd held = TRY(database_->directory().TryLockSlot(Checksum(BytesOf<uint64_t>(words))));
    if (held) return held;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return FailWith(ECANCELED, "stopped");
}

Result<Likeness> Cache::Examine(const RecordingId& id, const perf::RecordingFiles& files) {
  const auto earlier = TRY(database_->Read([&](Connection& db) {
    Rows rows = db.Query(
        "SELECT size, fingerprint FROM recordings"
        " WHERE device = ? AND inode = ? AND owner = ? AND size < ?",
        id.device, id.inode, id.owner, id.size);
    return rows.First([](const Rows& row) { return std::pair(row.Uint(0), row.Uint(1)); });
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
  if (damaged > 0) {
    Log(LogLevel::kWarning, "{}: stored callchains or names are damaged, and will be rebuilt",
        path);
  }
  return candidates;
}

Result<> Cache::Publish(const Publication& publication, StagedFile& file) {
  const FileRow file_row =
      publication.is_input
          ? FileRow{.size = publication.id.size, .checksum = publication.file_checksum}
          : TRY(files_->Describe(file, publication.file_checksum));
  const uint64_t checksum = publication.unwound != nullptr  ? publication.unwound->Checksum()
                            : publication.stored != nullptr ? publication.stored->checksum
                                                            : 0;
  const RecordingRoot root = RecordingRoot::Of(publication.place);
  std::optional<RowId> row;
  TRY(files_->WriteAndRemove([&](Connection& db, std::vector<std::string>& dead_files) {
    row = StoreRecording(db, publication, root, checksum, dead_files);
    if (row) {
      if (publication.is_view()) StoreFindings(db, *row, publication, dead_files);
      StoreArtifact(db, *row, publication, file_row, dead_files);
    }
    failures_->Clear(db, publication.id, publication.key);
  }));
  if (row && !publication.is_input) file.Keep();
  if (const auto freed = files_->EvictDownTo(files_->max_bytes()); !freed) {
    Log(LogLevel::kWarning, "cannot evict: {}", freed.error().message);
  }
  return {};
}

}  // namespace unwindfs::index
