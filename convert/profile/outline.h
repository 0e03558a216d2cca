// What the header of a profile says, which is enough to find those in an archive that may be of the
// same recording, and to pass over those of another time.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/base/fields.h"
#include "convert/perfdata/recording_files.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::profile {

struct Profile;

// Archives store it, so the hash must not change.
struct Outline {
  uint64_t span_ns = 0;  // From its first sample to its last.
  uint64_t stamp = 0;    // Of its host, event ids and times. 0 unless it is known to be standard.
  int64_t start_ns = 0;  // The time of day of its first sample, or 0.
  std::optional<sanitize::Policy> policy;

  bool MayBeOfSameRecording(const Outline& other) const {
    return span_ns == other.span_ns && (stamp == other.stamp || stamp == 0 || other.stamp == 0);
  }
};
UNWINDFS_FIELDS(Outline, span_ns, stamp, start_ns, policy)

Outline OutlineOf(const Profile& profile);

// Nothing for a file that is no view. Call it in the sandbox.
std::optional<Outline> ReadOutline(const perf::RecordingFiles& files);

}  // namespace unwindfs::profile
