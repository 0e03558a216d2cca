// A cache and a directory of stand-ins for recordings, which the index never reads.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "convert/base/file_io.h"
#include "convert/perfdata/format.h"
#include "index/cache.h"
#include "index/checksum.h"
#include "index/failures.h"
#include "index/publish.h"
#include "index/recording_id.h"
#include "tests/support/cache_internals.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {

inline pipeline::Unwinding UnwindingOf(uint8_t seed, size_t chain_bytes = 100) {
  pipeline::Unwinding unwinding{.digest = {seed, ~uint64_t{seed}},
                                .sample_chains = {{}, {seed, 0, 7}, {}}};
  for (size_t i = 0; i < chain_bytes; ++i) unwinding.chains.push_back(i * 31 / 7 + seed);
  const BuildId build_id = BuildId::FromHex("00112233445566778899aabbccddeeff00112233").value();
  unwinding.binaries = {
      {{.path = "/lib/a.so", .major = 8, .minor = 1, .inode = UINT64_MAX, .generation = 3},
       {BinaryStatus::kVerified, build_id, "/found/a.so"}},
      {{.path = "/odd \xff\n", .build_id = build_id}, {.status = BinaryStatus::kMissing}}};
  return unwinding;
}

class CacheFixture : public testing::Test {
 protected:
  void Reopen(uint64_t max_bytes = UINT64_MAX) {
    cache_.reset();
    cache_ = OrDie(index::Cache::Open(dir_ / "cache", max_bytes));
  }

  std::string PathOf(const std::string& name) const { return dir_ / ("source/" + name); }
  std::string IndexPath() const { return dir_ / "cache/index.db"; }

  index::RecordingId IdOf(const std::string& name) const {
    if (!std::filesystem::exists(PathOf(name))) {
      WriteFile(PathOf(name), std::string(perf::kFileHeaderSize, '.') + name);
    }
    struct stat status {};
    stat(PathOf(name).c_str(), &status);
    return index::RecordingId::FromStat(status);
  }

  index::Likeness LikenessOf(const index::RecordingId& id, const std::string& name) const {
    const Result<perf::RecordingFiles> files = perf::RecordingFiles::FromPath(PathOf(name));
    return files ? OrDie(cache_->Examine(id, *files)) : index::Likeness();
  }

  // Publishes the "view" of a recording that has just been unwound.
  index::RecordingId Put(const std::string& name, const std::string& view,
                         const pipeline::Unwinding& unwinding = UnwindingOf(1),
                         const symbols::StoredNames& names = {}) {
    const index::UnwindingRef unwound = index::UnwindingRef::To(unwinding);
    Store(*cache_, name, view,
          {.id = IdOf(name), .key = "view", .unwound = &unwound, .new_names = &names});
    return IdOf(name);
  }

  void Store(index::Cache& cache, const std::string& name, const std::string& bytes,
             index::Publication publication) const {
    publication.place = {PathOf(name), dir_ / "source"};
    publication.samples = 3;
    publication.likeness = LikenessOf(publication.id, name);
    index::StagedFile file = OrDie(cache.Stage());
    OrDie(WriteAll(file.fd(), AsBytes(bytes)));
    publication.file_checksum = OrDie(index::ChecksumMappedFile(file.fd()));
    OrDie(cache.Publish(publication, file));
  }

  std::optional<std::string> Get(const index::RecordingId& id, const std::string& key = "view") {
    const std::optional<index::CachedFile> file = OrDie(cache_->OpenFile(id, key));
    return file ? std::optional(ReadFd(file->fd.get())) : std::nullopt;
  }

  std::vector<index::StoredRecording> Candidates(const index::RecordingId& id,
                                                 const std::string& name) {
    return OrDie(cache_->LoadCandidates(id, PathOf(name), LikenessOf(id, name).fingerprint));
  }

  std::vector<std::string> FilesIn(const std::string& subdirectory) const {
    std::vector<std::string> paths;
    std::error_code missing;
    for (const auto& entry :
         std::filesystem::directory_iterator(dir_ / ("cache/" + subdirectory), missing)) {
      paths.push_back(entry.path());
    }
    return paths;
  }

  void Sql(const std::string& script) const {
    index::Connection connection(IndexPath());
    connection.SetCheckpointOnClose(true);
    connection.RunScript(script);
    OrDie(connection.status());
  }

  static void Overwrite(const std::string& path, size_t offset, const std::string& bytes) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(offset)) << bytes;
  }

  TempDir dir_;
  std::unique_ptr<index::Cache> cache_ = OrDie(index::Cache::Open(dir_ / "cache", UINT64_MAX));
};

}  // namespace unwindfs
