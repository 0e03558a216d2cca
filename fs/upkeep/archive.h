// The archive directory, where views outlive their recordings. Any thread may call it, and any
// number of daemons may share it.
//
//   ARCHIVE/web/run.data                  appears last, once both are durable
//   ARCHIVE/web/run.data.symbols.tar.zst
//   ARCHIVE/web/run.data.~1~              an earlier recording of that name, with its symbols
#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/tree/source.h"
#include "index/cache.h"

namespace unwindfs::upkeep {

class Archive {
 public:
  explicit Archive(const Config& config) : config_(config) {}

  Result<> Prepare() const;  // Creates the directory, and checks that it can be written.
  // Whether the view was stored after the recording last changed.
  bool Has(const tree::SourceEntry& recording) const;
  Result<> Store(const tree::SourceEntry& recording, const index::CachedFile& view,
                 const index::CachedFile& symbols) const;

 private:
  enum class IfMissing { kFail, kCreate };
  Result<UniqueFd> OpenDirectory(std::string_view path, IfMissing if_missing) const;
  Result<> MakeDirectory(int parent_fd, const std::string& name) const;
  Result<> WriteDurably(int directory_fd, const char* name, const index::CachedFile& file,
                        const tree::SourceEntry& recording) const;
  Result<> GrantReaders(int fd, uid_t owner) const;

  const Config& config_;
  mutable std::mutex mutex_;
};

}  // namespace unwindfs::upkeep
