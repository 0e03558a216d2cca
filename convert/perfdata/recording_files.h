// The open files of one recording. Nothing is opened by name after this, so a sandboxed process
// can read a recording from these descriptors alone.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::perf {

struct RecordingFiles {
  std::string name;             // For messages.
  UniqueFd main;                // A regular file or a pipe; `data` in a directory.
  std::vector<UniqueFd> parts;  // data.0, data.1 and so on, from `perf record --threads`.
  UniqueFd kallsyms;            // kcore_dir/kallsyms, from `perf record --kcore`.
  // For a view of an earlier release, its bundle: a file, or the directory that one was unpacked
  // to.
  UniqueFd bundle;
  std::string bundle_name;          // For messages.
  bool bundle_is_required = false;  // The user named it, so it is an error if it cannot be used.
  // For an archived view, whose recording it was. Otherwise the owner is that of `main`.
  std::optional<uid_t> owner;
  Blob taken;  // The first bytes of a pipe, if they have been read already.

  // `fd` is a file, a pipe or a directory. In a directory, opens only regular files and follows no
  // symlink.
  static Result<RecordingFiles> FromFd(UniqueFd fd, std::string name);
  static Result<RecordingFiles> FromPath(const std::string& path);

  // Whether `main` is a regular file that starts as zstd or tar does.
  bool MayBePack() const;
  // Takes the bundle that lies beside `main`, whose name in that directory is `main_name`, if it is
  // a regular file of the same owner.
  void AttachBundleAt(int directory, std::string_view main_name);
};

// Whether `fd` is a regular file that starts with one of perf's magics, or a directory that
// `perf record` made. It may still be a recording that cannot be converted.
bool IsRecording(int fd);

}  // namespace unwindfs::perf
