#include "index/cache_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>

#include <array>
#include <cstdio>
#include <set>

#include "convert/base/clock.h"
#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "index/checksum.h"

namespace unwindfs::index {
namespace {

constexpr int kOpenCached = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

uint64_t RandomWord() {
  uint64_t word = 0;
  return getrandom(&word, sizeof word, 0) == sizeof word ? word : WallClockNs();
}

// Names come from the index and from the directory, and only the cache's own may be removed.
bool IsCachedFileName(std::string_view name) {
  return name.size() == 32 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

uint64_t BootChecksum() {
  const std::string id = KernelText("/proc/sys/kernel/random/boot_id").substr(0, 36);
  // Without it, each process checks each file for itself.
  return id.empty() ? RandomWord() : Checksum(AsBytes(id));
}

}  // namespace

CacheFiles::CacheFiles(Database& database, uint64_t max_bytes)
    : database_(database), max_bytes_(max_bytes), boot_(BootChecksum()) {}

std::string CacheFiles::PathOf(const std::string& name) const {
  return database_.directory() / ("views/" + (IsCachedFileName(name) ? name : "invalid"));
}

uint64_t CacheFiles::StampOf(const struct stat& status) const {
  const RecordingId id = RecordingId::FromStat(status);
  const std::array<uint64_t, 3> words = {id.inode, id.size, static_cast<uint64_t>(id.ctime_ns)};
  return Checksum(BytesOf<uint64_t>(words), boot_);
}

Result<StagedFile> CacheFiles::Stage() {
  if (!database_.directory().MakeSubdirectory("views")) {
    return FailErrno("cannot write to the cache");
  }
  while (true) {
    std::string path = PathOf(fmt::format("{:016x}{:016x}", RandomWord(), RandomWord()));
    UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!fd) return FailErrno("cannot write to the cache");
    StagedFile file(std::move(fd), std::move(path));
    database_.directory().GiveToOwner(file.fd());
    struct stat status {};
    if (TEMP_FAILURE_RETRY(flock(file.fd(), LOCK_SH)) != 0 || fstat(file.fd(), &status) != 0) {
      return FailErrno("cannot lock a file in the cache");
    }
    if (status.st_nlink > 0) return file;  // Otherwise a sweep came before the lock.
  }
}

Result<FileRow> CacheFiles::Describe(const StagedFile& file, uint64_t checksum) const {
  const struct stat status = TRY(StatusOfFile(file.fd()));
  return FileRow{.name = file.name(),
                 .size = static_cast<uint64_t>(status.st_size),
                 .checksum = checksum,
                 .stamp = StampOf(status)};
}

Result<std::optional<CachedFile>> CacheFiles::Open(const FileRow& row, Check check) {
  UniqueFd fd(open(PathOf(row.name).c_str(), kOpenCached));
  if (!fd && errno == ENOENT) {
    // Failing to note this, as on a full disk, costs only another look.
    (void)ForgetFiles({row.name});
    return std::nullopt;
  }
  struct stat status {};
  if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), LOCK_SH)) != 0 || fstat(fd.get(), &status) != 0) {
    return FailErrno("cannot open a file in the cache");
  }
  if (status.st_nlink == 0) return std::nullopt;  // It was being evicted.

  const uint64_t stamp = StampOf(status);
  bool trusted = check == Check::kIfStampDiffers;
  if (trusted && stamp != row.stamp) {
    const std::lock_guard lock(uses_mutex_);
    const auto checked = unsaved_stamps_.find(row.name);
    trusted = checked != unsaved_stamps_.end() && checked->second == stamp;
  }
  if (std::cmp_not_equal(status.st_size, row.size) ||
      (!trusted && ChecksumFile(fd.get()) != row.checksum)) {
    SetAside(row);
    return std::nullopt;
  }
  if (!trusted && stamp != row.stamp) {
    const std::lock_guard lock(uses_mutex_);
    unsaved_stamps_[row.name] = stamp;
  }
  return CachedFile{.fd = std::move(fd), .size = row.size};
}

// Only the latest is kept: it is evidence, but holds nothing that cannot be made again.
void CacheFiles::SetAside(const FileRow& row) {
  ++damaged_;
  const std::string path = PathOf(row.name);
  const std::string aside = database_.directory() / "damaged/view";
  if (!database_.directory().MakeSubdirectory("damaged") ||
      rename(path.c_str(), aside.c_str()) != 0) {
    unlink(path.c_str());
  }
  Log(LogLevel::kWarning, "the cached file {} is damaged: set aside as {}, to be rebuilt", path,
      aside);
  (void)ForgetFiles({row.name});
}

Result<> CacheFiles::ForgetFiles(const std::vector<std::string>& names) {
  return database_.Write([&](Connection& db) {
    for (const std::string& name : names) {
      db.Run("UPDATE artifacts SET file = NULL WHERE file = ?", name);
      db.Run("DELETE FROM sums WHERE file = ?", name);
    }
  });
}

void CacheFiles::NoteUse(const std::string& name) {
  const std::lock_guard lock(uses_mutex_);
  unsaved_uses_ns_[name] = WallClockNs();
}

Result<> CacheFiles::SaveUses() {
  std::unique_lock lock(uses_mutex_);
  const auto uses_ns = std::exchange(unsaved_uses_ns_, {});
  const auto stamps = std::exchange(unsaved_stamps_, {});
  lock.unlock();
  if (uses_ns.empty() && stamps.empty()) return {};
  return database_.Write([&](Connection& db) {
    for (const char* table : {"artifacts", "sums"}) {
      const std::string use =
          fmt::format("UPDATE {} SET used_ns = max(used_ns, ?) WHERE file = ?", table);
      for (const auto& [name, used_ns] : uses_ns) db.Run(use, used_ns, name);
      const std::string check = fmt::format("UPDATE {} SET stamp = ? WHERE file = ?", table);
      for (const auto& [name, stamp] : stamps) db.Run(check, stamp, name);
    }
  });
}

void CacheFiles::Remove(const std::vector<std::string>& names) {
  for (const std::string& name : names) unlink(PathOf(name).c_str());
}

Result<> CacheFiles::WriteAndRemove(
    const std::function<void(Connection&, std::vector<std::string>&)>& body) {
  std::vector<std::string> dead_files;
  TRY(database_.Write([&](Connection& db) { body(db, dead_files = {}); }));
  Remove(dead_files);
  return {};
}

Result<uint64_t> CacheFiles::EvictDownTo(uint64_t bytes, Evict which) {
  const std::lock_guard lock(eviction_mutex_);
  const uint64_t total =
      TRY(database_.Read([](Connection& db) { return db.Number("SELECT sum(size) FROM files"); }));
  if (total <= bytes) return 0;
  (void)SaveUses();  // On a full disk this fails, and eviction is what helps.

  std::vector<std::string> evicted;
  uint64_t freed = 0;
  TRY(database_.Read([&](Connection& db) {
    Rows rows =
        db.Query("SELECT file, size FROM files WHERE size > 0 AND is_sum >= ? ORDER BY used_ns",
                 which == Evict::kOnlySums);
    while (total > bytes + freed && rows.Next()) {
      const std::string path = PathOf(rows.Text(0));
      const UniqueFd fd(open(path.c_str(), kOpenCached));
      if (fd ? flock(fd.get(), LOCK_EX | LOCK_NB) != 0 : errno != ENOENT) continue;
      unlink(path.c_str());
      evicted.push_back(rows.Text(0));
      freed += rows.Uint(1);
    }
  }));
  if (!evicted.empty()) TRY(ForgetFiles(evicted));
  return freed;
}

Result<> CacheFiles::Sweep() {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(
      opendir((database_.directory() / "views").c_str()), closedir);
  if (!directory) return {};
  std::set<std::string> known;
  TRY(database_.Read([&](Connection& db) {
    Rows rows = db.Query("SELECT file FROM files");
    while (rows.Next()) known.insert(rows.Text(0));
  }));
  while (const dirent* entry = readdir(directory.get())) {
    const std::string name = entry->d_name;
    if (!IsCachedFileName(name) || known.contains(name)) continue;
    const UniqueFd fd(open(PathOf(name).c_str(), kOpenCached));
    if (!fd || flock(fd.get(), LOCK_EX | LOCK_NB) != 0) continue;
    // It may have been published since the list was read.
    const auto rows = [&](Connection& db) {
      return db.Number("SELECT count(*) FROM files WHERE file = ?", name);
    };
    if (TRY(database_.Read(rows)) == 0) unlink(PathOf(name).c_str());
  }
  return {};
}

}  // namespace unwindfs::index
