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

}  // namespace unwindfs::index
