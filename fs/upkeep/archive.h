// The files of the archive directory, where profiles outlive their recordings. Any thread may call
// it, and any number of daemons may share it. Paths are relative to it.
//
//   web/run.data                      appears whole, once it is durable
//   web/run.data.~1~                  an earlier recording of that name
//   web/copy.data -> run.data         another name of one recording
//   web/.unwindfs-own-HASH            leads a SOURCE to its run.data, which another has moved aside
//   web/old.data.symbols.tar.zst      the names of a view that an earlier release archived
//
// Wherever a writer is killed, such a view lies beside its own bundle.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "fs/tree/archive_mark.h"
#include "fs/tree/catalog.h"
#include "fs/tree/source.h"
#include "index/cache.h"

namespace unwindfs::upkeep {

using FindLinks = std::function<Result<tree::ArchiveLinks>()>;

// Whether `path` is `original`, or a name that an earlier view of that path is moved to.
bool IsOrWasAt(std::string_view path, std::string_view original);

class Archive {
 public:
  // `links` is asked when a view is moved aside.
  explicit Archive(const Config& config, FindLinks links = {})
      : config_(config), links_(std::move(links)), source_tag_(tree::SourceTag(config.source)) {}
  const std::string& source_tag() const { return source_tag_; }

  Result<> Prepare() const;  // Creates the directory, and checks that it can be written.
  bool HasFile(std::string_view path) const;

  // Runs `change` as the archive's only writer. The calls below are for its use. It waits for other
  // writers for as long as `may_wait` says, and then fails with EBUSY.
  Result<> Exclusively(const std::function<bool()>& may_wait,
                       const std::function<Result<>()>& change) const;

  // Moves aside a view that is where `path` needs a directory, or a directory that is at `path`.
  Result<> ClearWayTo(std::string_view path) const;
  // Has this SOURCE's mount show `view`, which IsOrWasAt `path`, at that path.
  Result<> ShowAsOwn(std::string_view path, std::string_view view) const;
  // These two move aside the view that has the recording's path, and make its links follow it.
  Result<> Store(const tree::SourceEntry& recording, const tree::ArchiveMark& mark,
                 const index::CachedFile& view) const;
  Result<> Link(const tree::SourceEntry& recording, const std::string& target) const;
  // The better profile gets the mtime and the readers of the one that it replaces, whatever the
  // mount's are now.
  Result<> Replace(const perf::RecordingFiles& archived, const tree::ArchiveMark& mark,
                   const index::CachedFile& better) const;

 private:
  enum class IfMissing { kFail, kCreate };
  Result<UniqueFd> OpenDirectory(std::string_view path, IfMissing if_missing) const;
  Result<> MakeDirectory(int parent_fd, const std::string& name) const;
  Result<> Vacate(int fd, const std::string& path) const;
  Result<> PutLinks(std::string_view path, std::string_view target) const;

  const Config& config_;
  const FindLinks links_;
  const std::string source_tag_;
  mutable std::mutex mutex_;
};

}  // namespace unwindfs::upkeep
