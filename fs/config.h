// Everything that the options decide. fs/cli fills it in, and it does not change afterwards.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/sanitize/policy.h"

namespace unwindfs {

// What stat does on a view that has not been converted.
enum class SizeMode { kAuto, kExact, kEstimate };

// How one conversion runs. Paths are absolute.
struct JobConfig {
  std::vector<std::string> symfs;
  std::vector<std::string> buildid_dirs;
  bool debuginfod = false;
  unsigned threads = 1;
  uint64_t memory_bytes = uint64_t{8} << 30;      // Of heap, in the worker. 0 for no limit.
  uint64_t timeout_seconds = 3600;                // 0 for no limit. A pipe has none.
  std::string worker_program = "/proc/self/exe";  // The unwindfs program.
};

struct Config {
  std::string cache_dir;  // Absolute. Empty only for a command that keeps no state.
  uint64_t cache_bytes = uint64_t{10} << 30;
  sanitize::ViewOptions view;
  JobConfig job;
  unsigned jobs = 1;

  std::string source;  // As the user typed it, like the mountpoint.
  std::string mountpoint;
  std::string archive_dir;  // Absolute. Empty when off.
  bool show_archived = false;
  std::chrono::seconds keep_missing = std::chrono::days(7);
  bool foreground = false;
  bool eager = false;
  SizeMode size_mode = SizeMode::kAuto;
  bool allow_other = false;
  std::optional<gid_t> readers;
  // Generic options for libfuse, such as "noatime", "auto_unmount" or "fsname=x". Those that mean
  // nothing here (rw, dev, suid, nofail, x-*) have been dropped.
  std::vector<std::string> fuse_options;
};

}  // namespace unwindfs
