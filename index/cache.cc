#include "index/cache.h"

#include "convert/base/clock.h"
#include "index/cache_files.h"
#include "index/database.h"
#include "index/failures.h"
#include "index/recording_rows.h"
#include "index/sums.h"

namespace unwindfs::index {
namespace {

// The first process to open the index reads its whole log.
constexpr uint64_t kLongLogBytes = uint64_t{16} << 20;
constexpr std::chrono::nanoseconds kSweepInterval = std::chrono::minutes(10);

}  // namespace

Cache::Cache(std::unique_ptr<Database> database, uint64_t max_file_bytes)
    : database_(std::move(database)),
      files_(std::make_unique<CacheFiles>(*database_, max_file_bytes)),
      failures_(std::make_unique<Failures>(*database_)),
      sums_(std::make_unique<Sums>(*database_, *files_)) {}

Cache::~Cache() { (void)files_->SaveUses(); }

Result<std::unique_ptr<Cache>> Cache::Open(const std::string& directory, uint64_t max_file_bytes) {
  Result<CacheDirectory> opened = CacheDirectory::Open(directory);
  if (!opened) return InContext("cache " + directory, opened.error());
  auto database = std::make_unique<Database>(*std::move(opened));
  if (const Result<> usable = database->Read([](Connection&) {}); !usable) {
    return InContext("cache " + directory, usable.error());
  }
  return std::unique_ptr<Cache>(new Cache(std::move(database), max_file_bytes));
}

Result<ArtifactState> Cache::Lookup(const RecordingId& id, std::string_view key) {
  return database_->Read([&](Connection& db) {
    ArtifactState state;
    Rows made = db.Query(
        "SELECT samples, names_resolved, a.size, file IS NOT NULL OR is_input, lost_samples,"
        " lacks_jit_names, is_input, a.checksum FROM recordings r"
        " LEFT JOIN artifacts a ON recording = id AND key = ?"
        " WHERE device = ? AND inode = ? AND owner = ? AND r.size = ? AND ctime_ns = ?",
        key, id.device, id.inode, id.owner, id.size, id.ctime_ns);
    if (made.Next()) {
      state.samples = made.Uint(0);
      state.names_resolved = made.Int(1) != 0;
      if (!made.IsNull(2)) state.size = made.Uint(2);
      state.cached = made.Int(3) != 0;
      state.lost_samples = made.Uint(4);
      state.lacks_jit_names = made.Int(5) != 0;
      if (made.Int(6) != 0) state.input_checksum = made.Uint(7);
      state.checksum = made.Uint(7);
    }
    if (!state.cached) state.failure = failures_->Find(db, id, std::string(key));
    return state;
  });
}

Result<std::vector<std::optional<uint64_t>>> Cache::SizesOf(std::span<const RecordingId> ids,
                                                            std::string_view key) {
  return database_->Read([&](Connection& db) {
    std::vector<std::optional<uint64_t>> sizes;
    sizes.reserve(ids.size());
    for (const RecordingId& id : ids) {
      Rows made = db.Query(
          "SELECT a.size FROM recordings r JOIN artifacts a ON recording = id AND key = ?"
          " WHERE device = ? AND inode = ? AND owner = ? AND r.size = ? AND ctime_ns = ?",
          key, id.device, id.inode, id.owner, id.size, id.ctime_ns);
      sizes.push_back(made.Next() ? std::optional(made.Uint(0)) : std::nullopt);
    }
    return sizes;
  });
}

Result<std::optional<CachedFile>> Cache::OpenFile(const RecordingId& id, std::string_view key) {
  const std::optional<FileRow> row = TRY(database_->Read([&](Connection& db) {
    Rows rows = db.Query(
        "SELECT file, size, checksum, stamp FROM artifacts"
        " WHERE recording = ? AND key = ? AND file IS NOT NULL",
        Raw(FindRecording(db, id).value_or(RowId{})), key);
    return rows.First(FileRow::Of);
  }));
  if (!row) return std::nullopt;
  std::optional<CachedFile> file = TRY(files_->Open(*row, CacheFiles::Check::kIfStampDiffers));
  if (file) files_->NoteUse(row->name);
  return file;
}

Result<CacheUsage> Cache::Usage() {
  CacheUsage usage{.max_file_bytes = files_->max_bytes(), .index_bytes = database_->total_bytes()};
  TRY(database_->Read([&](Connection& db) {
    usage.recordings = db.Number("SELECT count(*) FROM recordings");
    Rows rows = db.Query("SELECT count(*), sum(size) FROM files");
    if (!rows.Next()) return;
    usage.files = rows.Uint(0);
    usage.file_bytes = rows.Uint(1);
  }));
  return usage;
}

Result<StagedFile> Cache::Stage() { return files_->Stage(); }

bool Cache::MakeRoom(bool evict_all) {
  const uint64_t bytes = Usage().value_or(CacheUsage()).file_bytes;
  (void)files_->Sweep();
  // An error here is from noting the evictions on a full disk, after the files have gone.
  const bool has_evicted = files_->EvictDownTo(evict_all ? 0 : bytes / 2) != 0U;
  // On a small disk the log may be what fills it. Emptying it takes the room that was just made.
  const uint64_t log_bytes = database_->log_bytes();
  return (Sync() && database_->log_bytes() < log_bytes) || has_evicted;
}

Result<> Cache::Maintain() {
  // What frees space comes first, since the rest may fail for lack of it.
  const uint64_t recoveries = database_->recoveries();
  if (recoveries_swept_.exchange(recoveries) != recoveries || WallClockNs() >= next_sweep_ns_) {
    next_sweep_ns_ = WallClockNs() + kSweepInterval.count();
    TRY(files_->Sweep());
  }
  TRY(files_->EvictDownTo(files_->max_bytes()));
  TRY(files_->SaveUses());
  return database_->log_bytes() > kLongLogBytes ? Sync() : Result<>();
}

Result<> Cache::Sync() { return database_->Checkpoint(); }

// What the index remembers of archives only spares a daemon from comparing each recording again: an
// archive itself says what it holds.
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
