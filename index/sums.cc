#include "index/sums.h"

#include <utility>

#include "convert/base/clock.h"
#include "convert/base/file_io.h"
#include "index/checksum.h"

namespace unwindfs::index {
namespace {

constexpr std::string_view kAtPlace =
    "FROM sums WHERE directory = ? AND start_ns = ? AND length_ns = ? AND event = ?";

}  // namespace

Result<std::optional<CachedFile>> Sums::Open(const SumPlace& place) {
  std::optional<FileRow> row;
  TRY(database_.Read([&](Connection& db) {
    row.reset();
    Rows rows = db.Query(fmt::format("SELECT file, size, checksum, stamp {} AND key = ?", kAtPlace),
                         place.directory, place.start_ns, place.length_ns, place.event, place.key);
    if (rows.Next()) row = FileRow{rows.Text(0), rows.Uint(1), rows.Uint(2), rows.Uint(3)};
  }));
  if (!row) return std::nullopt;
  std::optional<CachedFile> file = TRY(files_.Open(*row, CacheFiles::Check::kIfStampDiffers));
  if (file) files_.NoteUse(row->name);
  return file;
}

Result<> Sums::Publish(std::vector<NewSum> sums) {
  std::erase_if(sums, [this](const NewSum& sum) {
    return SizeOfFile(sum.file.fd()).value_or(0) > files_.max_bytes();
  });
  std::vector<FileRow> files;
  files.reserve(sums.size());
  for (const NewSum& sum : sums) {
    files.push_back(TRY(files_.Describe(sum.file, TRY(ChecksumFile(sum.file.fd())))));
  }
  std::vector<std::string> replaced;
  TRY(database_.Write([&](Connection& db) {
    replaced.clear();
    for (size_t index = 0; index < sums.size(); ++index) {
      const auto& [directory, start_ns, length_ns, event, key, path] = sums[index].place;
      if (Rows old = db.Query(fmt::format("SELECT file {}", kAtPlace), directory, start_ns,
                              length_ns, event);
          old.Next()) {
        replaced.push_back(old.Text(0));
      }
      const FileRow& file = files[index];
      db.Run("REPLACE INTO sums VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", directory, start_ns,
             length_ns, event, key, path, file.name, file.size, file.checksum, file.stamp,
             WallClockNs());
    }
  }));
  for (NewSum& sum : sums) sum.file.Keep();
  sums.clear();  // What is open is not evicted.
  files_.Remove(replaced);
  TRY(files_.EvictDownTo(files_.max_bytes(), CacheFiles::Evict::kOnlySums));
  return {};
}

Result<> Sums::DropOrphans(const std::string& directory,
                           const std::function<bool(const std::string& path)>& exists) {
  std::vector<std::pair<std::string, std::string>> sums;
  TRY(database_.Read([&](Connection& db) {
    sums.clear();
    Rows rows = directory.empty()
                    ? db.Query("SELECT path, file FROM sums")
                    : db.Query("SELECT path, file FROM sums WHERE directory = ?", directory);
    while (rows.Next()) sums.emplace_back(rows.Text(0), rows.Text(1));
  }));
  std::vector<std::string> orphans;
  for (const auto& [path, file] : sums) {
    if (!exists(path)) orphans.push_back(file);
  }
  if (orphans.empty()) return {};
  files_.Remove(orphans);
  return files_.ForgetFiles(orphans);
}

Result<> Sums::Tidy(bool has_published) {
  constexpr uint64_t kLogBytesToEmpty = 2 << 20;  // Each question reads the whole log.
  if (has_published) TRY(files_.Sweep());
  TRY(files_.SaveUses());
  TRY(files_.EvictDownTo(files_.max_bytes(), CacheFiles::Evict::kOnlySums));
  return database_.log_bytes() > kLogBytesToEmpty ? database_.Checkpoint() : Result<>();
}

}  // namespace unwindfs::index
