// Where `convert` puts its result. A file or directory appears under its name whole or not at all,
// and a stream gets nothing until the conversion has succeeded.
#pragma once

#include <optional>
#include <string>

#include "convert/export/formats.h"
#include "convert/perfdata/recording_files.h"
#include "index/cache.h"

namespace unwindfs::cli {

class Output {
 public:
  // Finds out now, before any work, whether `path` can be written. "-" is stdout. Refuses any of
  // the input's own files, and a terminal for a binary format.
  static Result<Output> Prepare(const std::string& path, const exports::Format& format,
                                const perf::RecordingFiles& input);

  bool is_pipe() const { return is_pipe_; }  // It is "-", or cannot seek.
  // A file with no name yet, to be filled before Commit. -1 if Commit has to make the copy.
  int unnamed_fd() const { return unnamed_.get(); }

  Result<> Commit(const index::CachedFile& product);

 private:
  Output() = default;
  Result<> PrepareFile(const perf::RecordingFiles& input);
  Result<> PrepareTree();
  Result<> CommitFile(const index::CachedFile& product, const std::string& temporary);
  Result<> CommitTree(const index::CachedFile& product, const std::string& temporary);

  std::string name_;  // For messages.
  std::string path_;  // With symlinks followed.
  bool is_tree_ = false;
  bool is_pipe_ = false;
  std::optional<mode_t> replaced_mode_;
  UniqueFd stream_;
  UniqueFd unnamed_;
};

}  // namespace unwindfs::cli
