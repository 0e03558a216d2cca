// What a conversion has to say about its view. It obeys the view's policy.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "convert/base/binary_status.h"
#include "convert/base/build_id.h"
#include "convert/base/fields.h"
#include "convert/base/stop.h"
#include "convert/process/mapped_file.h"
#include "convert/sanitize/policy.h"

namespace unwindfs {
UNWINDFS_FIELDS(StopCounts, counts)
}  // namespace unwindfs

namespace unwindfs::profile {

struct LibraryReport {
  std::string path;  // As in the view.
  process::FileKind kind = process::FileKind::kFile;
  BuildId build_id;
  BinaryStatus status = BinaryStatus::kNotNeeded;
  StopCounts stops;  // Of the chains whose last frame is in it.
};
UNWINDFS_FIELDS(LibraryReport, path, kind, build_id, status, stops)

struct Report {
  sanitize::Policy policy = sanitize::Policy::kStandard;
  std::string arch;
  uint64_t samples = 0;
  StopCounts stops;  // One for each sample of an event that copies stacks.
  uint64_t frames = 0;
  uint64_t jit_frames = 0;
  uint32_t stack_copy_bytes = 0;  // The largest size that an event asked for.
  bool salvaged = false;
  uint64_t late_records = 0;
  uint64_t recording_bytes = 0;
  uint64_t view_bytes = 0;
  std::vector<LibraryReport> libraries;     // Those that some frame is in, by path.
  std::map<std::string, uint64_t> removed;  // Such as "stack_bytes" or "unknown_records".
};
UNWINDFS_FIELDS(Report, policy, arch, samples, stops, frames, jit_frames, stack_copy_bytes,
                salvaged, late_records, recording_bytes, view_bytes, libraries, removed)

}  // namespace unwindfs::profile
