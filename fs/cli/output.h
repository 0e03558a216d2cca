// Where `convert` puts its result. A file or directory appears under its name whole or not at all,
// and a stream gets nothing until the conversion has succeeded.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "convert/base/result.h"
#include "convert/export/formats.h"
#include "convert/query/query.h"
#include "index/cache.h"

namespace unwindfs::cli {

class Output {
 public:
  // Finds out now, before any work, whether `path` can be written. "-" is stdout. Refuses a
  // terminal for a binary format.
  static Result<Output> Prepare(const std::string& path, const exports::Format& format);

  bool is_stream() const { return static_cast<bool>(stream_); }
  bool is_pipe() const { return is_pipe_; }  // A stream that is no file.
  // A file with no name yet, to be filled before Commit. -1 if Commit has to make the copy.
  int unnamed_fd() const { return unnamed_.get(); }

  // That file, or else one in memory. Rows can be of any size, so they go straight to a stream, or
  // else to /var/tmp.
  Result<index::CachedFile> NewFile() const;
  // For when it replaces that file: its owner, mtime, ACL and other attributes, as far as is
  // allowed.
  void TakeAttributesOf(int fd);

  Result<> Commit(const index::CachedFile& product);

 private:
  Output() = default;
  Result<> PrepareFile();
  Result<> PrepareTree();
  Result<> CommitFile(const index::CachedFile& product, const std::string& temporary);
  Result<> CommitTree(const index::CachedFile& product, const std::string& temporary);

  std::string name_;  // For messages.
  std::string path_;  // With symlinks followed.
  bool is_tree_ = false;
  bool is_pipe_ = false;
  bool is_rows_ = false;
  std::optional<mode_t> replaced_mode_;
  UniqueFd stream_;
  UniqueFd unnamed_;
  UniqueFd model_;  // Whose attributes it takes.
};

// Refuses an output that is one of the inputs' files, or the bundle.
Result<> CheckIsNoInput(const std::string& output, const query::Query& query,
                        const std::string& bundle);

// What an output's name says of its format. A file never gets a name that clearly means another.
// `named` is the format that was asked for, or is empty. An error is one of usage.
Result<std::string_view> FormatForOutput(const std::string& output, std::string_view named);

}  // namespace unwindfs::cli
