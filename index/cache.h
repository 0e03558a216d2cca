// A cache directory: the SQLite index, and the files that were made from recordings. Any thread may
// call it, and any number of processes may share the directory. docs/index.md has the design.
//
// A damaged index is set aside and rebuilt by whichever call finds the damage. Only Open's errors
// name a path, so the others may be shown to any reader.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "index/recording_id.h"

namespace unwindfs::pipeline {
struct BinaryUse;
}  // namespace unwindfs::pipeline

namespace unwindfs::index {

// A finished file. It is not evicted while `fd` or a duplicate is open, and stays whole whatever
// becomes of its recording. Read it with pread.
struct CachedFile {
  UniqueFd fd;
  uint64_t size = 0;
};

// What the index knows about one artifact of one recording.
struct ArtifactState {
  std::optional<uint64_t> size;     // Once it has been made. Stays after eviction.
  bool cached = false;              // Its file has not been evicted.
  std::optional<uint64_t> samples;  // Once the recording has been unwound.
  uint64_t lost_samples = 0;        // Once the artifact has been made.
  uint64_t checksum = 0;            // Likewise.
  bool names_resolved = false;      // Each of its frames has been looked up.
  bool lacks_jit_names = false;
  // Set if it is the recording itself, which counts as cached: the checksum in its footer.
  std::optional<uint64_t> input_checksum;
  std::optional<Error> failure;  // Remembered, and not due to be tried again. Names no file.
};

struct CacheUsage {
  uint64_t recordings = 0;
  uint64_t files = 0;
  uint64_t file_bytes = 0;
  uint64_t max_file_bytes = 0;
  uint64_t index_bytes = 0;
};

// One scan can miss a file that is renamed under it, and two that are this far apart hardly can.
inline constexpr std::chrono::seconds kRescanTime{3};

struct PruneOptions {
  // Only recordings that were seen under this directory. Empty: all.
  std::string root;
  // A recording is dropped once it has been missing for this long, which takes two calls unless it
  // is zero. Its cached files go after kRescanTime.
  std::chrono::seconds grace{0};
  bool drop_unreachable = false;
};

struct PruneSummary {
  uint64_t deleted = 0;      // Recordings that were dropped.
  uint64_t unreachable = 0;  // Kept, since their directory or filesystem is away.
};

// What a recording's bytes tell of the rows that may be its own.
struct Likeness {
  uint64_t fingerprint = 0;  // See FingerprintOf.
  bool has_grown = false;    // The row of its inode is that of a snapshot of it.
};

// That one state of a recording is in an archive.
struct ArchivedNote {
  std::string path;      // Where it was in SOURCE.
  std::string view;      // Where its view was in the archive.
  int64_t named_ns = 0;  // The profile has the names that were stored by then.
};

struct ArchivedState {
  int64_t named_ns = 0;  // When the recording last gained names.
  std::optional<ArchivedNote> note;
};

struct CacheEntry {
  RecordingId id;
  std::string path;  // Where it was last seen.
  uint64_t samples = 0;
  uint64_t missed_binaries = 0;
  uint64_t files = 0;  // That are cached now.
  uint64_t file_bytes = 0;
  bool names_resolved = false;
  bool is_missing = false;   // A mount has found it gone, and keeps it for `keep-missing`.
  bool is_in_place = false;  // It is a profile that needs no cached view.
  // Set in an entry that stands for a remembered failure, which has no other facts and no owner.
  std::optional<std::string> error;
};

struct VerifySummary {
  uint64_t recordings = 0;
  uint64_t files = 0;
  uint64_t problems = 0;
};

class CacheFiles;
class Database;
class Failures;
class Sums;
class StagedFile;        // cache_files.h
struct Publication;      // publish.h
struct StoredRecording;  // recording_rows.h

class Cache {
 public:
  // Creates the directory if need be. Refuses an index from a newer version. Starts no thread, but
  // SQLite's locks do not survive fork: open it after becoming a daemon.
  static Result<std::unique_ptr<Cache>> Open(const std::string& directory, uint64_t max_file_bytes);
  ~Cache();

  // Two indexed queries. Never waits for a conversion or a writer.
  Result<ArtifactState> Lookup(const RecordingId& id, std::string_view key);
  // The sizes that Lookup would give, at a fraction of its cost.
  Result<std::vector<std::optional<uint64_t>>> SizesOf(std::span<const RecordingId> ids,
                                                       std::string_view key);
  // Nothing if it was never made, was evicted, or is damaged. Counts as a use. The first call after
  // a reboot reads the whole file to check it.
  Result<std::optional<CachedFile>> OpenFile(const RecordingId& id, std::string_view key);
  Result<CacheUsage> Usage();
  Failures& failures() { return *failures_; }
  Sums& sums() { return *sums_; }

  // Waits until no other job, in any process, holds the lock on the recording. It is held until
  // the descriptor is closed. Fails with ECANCELED when stopped.
  Result<UniqueFd> Lock(const RecordingId& id, const std::stop_token& stop);
  Result<Likeness> Examine(const RecordingId& id, const perf::RecordingFiles& files);
  // The stored callchains that may be this recording's, likeliest first. They are all its owner's.
  Result<std::vector<StoredRecording>> LoadCandidates(const RecordingId& id,
                                                      const std::string& path,
                                                      uint64_t fingerprint);
  // An empty file on the cache's disk, which is removed unless it is published.
  Result<StagedFile> Stage();
  // Stores the file and what it was made from in one transaction, and then evicts. If the stored
  // callchains were forgotten meanwhile, nothing is stored and the file is not kept. New names go
  // to the recording's copies too, and the files that were made without them are dropped.
  Result<> Publish(const Publication& publication, StagedFile& file);
  // For a full disk: evicts half of the cached bytes, or all. False if nothing could be freed.
  bool MakeRoom(bool evict_all);

  // Evicts down to the cap, removes what killed processes left, and empties a long log. It may wait
  // for the disk: a daemon calls it every few seconds, off the readers' path. Cheap when idle.
  Result<> Maintain();
  // Waits until all stored callchains and names would survive a power cut.
  Result<> Sync();
  // Drops the recordings that have been deleted, and follows those that were renamed or copied. It
  // stats each recording, and walks the roots only if one has just gone or is to be dropped.
  Result<PruneSummary> Prune(const PruneOptions& options);

  // `archive` is the archive's directory. A note goes when its recording changes.
  Result<ArchivedState> LookupArchived(const RecordingId& id, const std::string& archive);
  Result<> NoteArchived(const RecordingId& id, const std::string& archive,
                        const ArchivedNote& note);
  // Notes the ctime of the recording's archived profile. If that is another than before, and
  // `may_have_more`, the files that were made without it are dropped.
  Result<> NoteArchivedCtime(const RecordingId& id, int64_t ctime_ns, bool may_have_more);
  // The paths in the notes of recordings that gained names after both `since_ns` and their note.
  Result<std::vector<std::string>> WithNamesToArchive(const std::string& archive, int64_t since_ns);

  Result<std::vector<CacheEntry>> List();  // Sorted by path.
  Result<std::vector<pipeline::BinaryUse>> StoredBinaries(const RecordingId& id);
  // Drops the recording's callchains, names, files and failures, and its copies' callchains.
  Result<> Forget(const RecordingId& id);
  // Reads everything. What is damaged is logged, and set aside or dropped so that it is rebuilt.
  Result<VerifySummary> Verify();

 private:
  friend struct CacheInternals;

  Cache(std::unique_ptr<Database> database, uint64_t max_file_bytes);

  std::unique_ptr<Database> database_;
  std::unique_ptr<CacheFiles> files_;
  std::unique_ptr<Failures> failures_;
  std::unique_ptr<Sums> sums_;
  std::atomic<int64_t> next_sweep_ns_ = 0;
  std::atomic<uint64_t> recoveries_swept_ = 0;
};

}  // namespace unwindfs::index
