// What a conversion has to say about its view. It obeys the view's policy.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/binary_status.h"
#include "convert/base/build_id.h"
#include "convert/base/bytes.h"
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

// What continuing the chains that outgrew their copy gained.
struct StitchReport {
  uint64_t samples = 0;  // Chains that were extended.
  uint64_t frames = 0;   // Inferred ones.
  uint64_t roots = 0;    // Extended chains that reach a root.
  uint64_t trials = 0;   // Known chains that were cut, stitched and compared.
  // The share of extended chains that have a wrong frame. It takes trials.
  std::optional<double> estimated_error;
};
UNWINDFS_FIELDS(StitchReport, samples, frames, roots, trials, estimated_error)

// A set of a view's samples, by perf::Sample::ordinal.
struct SampleSet {
  Blob bits;

  void Add(uint64_t ordinal) {
    if (ordinal / 8 >= bits.size()) bits.resize(ordinal / 8 + 1);
    bits[ordinal / 8] |= 1 << ordinal % 8;
  }
  bool Has(uint64_t ordinal) const {
    return ordinal / 8 < bits.size() && (bits[ordinal / 8] >> ordinal % 8 & 1) != 0;
  }
};
UNWINDFS_FIELDS(SampleSet, bits)

// Why the chain of each of a view's samples ends, by perf::Sample::ordinal.
struct SampleStops {
  Blob codes;  // The Stop plus 1, or 0 for a sample that was not unwound.

  void Set(uint64_t ordinal, Stop stop) {
    if (ordinal >= codes.size()) codes.resize(ordinal + 1);
    codes[ordinal] = static_cast<uint8_t>(stop) + 1;
  }
  std::optional<Stop> Of(uint64_t ordinal) const {
    if (ordinal >= codes.size() || codes[ordinal] == 0 || codes[ordinal] > kStopCount) return {};
    return static_cast<Stop>(codes[ordinal] - 1);
  }
};
UNWINDFS_FIELDS(SampleStops, codes)

// Times of day, each from the first up to and without the second, in order.
using Stretches = std::vector<std::pair<int64_t, int64_t>>;

inline Stretches WithoutGaps(int64_t from_ns, int64_t to_ns, const Stretches& gaps) {
  Stretches parts;
  for (const auto& [start_ns, end_ns] : gaps) {
    if (end_ns <= from_ns || start_ns >= to_ns) continue;
    if (start_ns > from_ns) parts.emplace_back(from_ns, start_ns);
    from_ns = end_ns;
  }
  if (from_ns < to_ns) parts.emplace_back(from_ns, to_ns);
  return parts;
}

struct Report {
  sanitize::Policy policy = sanitize::Policy::kStandard;
  std::string arch;
  uint64_t samples = 0;
  StopCounts stops;  // One for each sample of an event that copies stacks.
  uint64_t frames = 0;
  uint64_t jit_frames = 0;
  uint32_t stack_copy_bytes = 0;  // The largest size that an event of the view asked for.
  bool salvaged = false;
  uint64_t late_records = 0;
  uint64_t recording_bytes = 0;
  uint64_t view_bytes = 0;
  std::vector<LibraryReport> libraries;     // Those that some frame is in, by path.
  std::map<std::string, uint64_t> removed;  // Such as "stack_bytes" or "unknown_records".
  SampleSet cut_samples;  // Those whose user chain ends short of a root, for whatever reason.
  // The chains that outgrew their copy and are still cut, by the size that their event asked for.
  // Under 0 are those whose copy ended before that size.
  std::map<uint32_t, uint64_t> outgrown_by_copy_bytes;
  sanitize::StitchMode stitch = sanitize::StitchMode::kAuto;
  uint64_t anchors = 0;
  StitchReport stitched;
  StitchReport stitch_forecast;  // What `on` would gain, where `auto` found no anchors.
  uint64_t lost_samples = 0;
  uint64_t lost_records = 0;  // Of any kind, the samples among them.
  // The time of day of the last sample, unless the view has a clock: the recording's earliest known
  // mtime. 0 for a pipe, and under the anonymous policy.
  uint64_t modified_ns = 0;
  uint64_t unselected_samples = 0;  // Of the recording, which a selection has left out.
  uint64_t analysed_frames = 0;
  uint64_t inferred_jit_steps = 0;  // Samples whose JIT code may or may not have had a frame.
  // Of a window: the times of day that it covers, and a hash that tells its host's boots apart. All
  // are 0 for any other profile, and under the anonymous policy.
  uint64_t window_from_ns = 0;
  uint64_t window_to_ns = 0;
  uint64_t boot = 0;
  SampleStops sample_stops;  // What a selection counts its own from. Release 1 has none.
  Stretches gaps;            // Of a join: where its windows do not meet.

  void ForgetDates() {
    modified_ns = window_from_ns = window_to_ns = boot = 0;
    gaps.clear();
  }
};
UNWINDFS_FIELDS(Report, policy, arch, samples, stops, frames, jit_frames, stack_copy_bytes,
                salvaged, late_records, recording_bytes, view_bytes, libraries, removed,
                cut_samples, outgrown_by_copy_bytes, stitch, anchors, stitched, stitch_forecast,
                lost_samples, lost_records, modified_ns, unselected_samples, analysed_frames,
                inferred_jit_steps, window_from_ns, window_to_ns, boot, sample_stops, gaps)

}  // namespace unwindfs::profile
