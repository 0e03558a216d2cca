// What the mount makes its files from: SOURCE's recordings and, with `show-archived`, the archive's
// profiles at each path where SOURCE has nothing. Any thread may call it. Its calls are those of
// Source, and an archived profile has the owner that its recording had.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "fs/tree/source.h"
#include "index/recording_id.h"

namespace unwindfs::tree {

// How the names of the files that are being written to an archive start.
inline constexpr std::string_view kPartialPrefix = ".unwindfs-";

struct OpenInput {
  perf::RecordingFiles files;
  index::RecordingPlace place;
};

class Inputs {
 public:
  Inputs(const Config& config, const Source& source);  // `source` must outlive it.

  const Source& source() const { return source_; }
  Result<SourceEntry> Inspect(std::string_view path) const;
  Result<OpenInput> Open(std::string_view path) const;
  Result<SourceListing> List(std::string_view path) const;

 private:
  template <typename T>
  bool GoesToArchive(const Result<T>& from_source) const {
    return archive_ && !from_source && from_source.error().errno_value == ENOENT;
  }
  Result<std::string> FollowLink(std::string_view path) const;
  Result<SourceEntry> InspectArchived(std::string_view path) const;
  Result<> AddArchived(std::string_view path, SourceListing& listing) const;

  const Source& source_;
  const std::string source_tag_;
  std::optional<Source> archive_;
};

}  // namespace unwindfs::tree
