// Says which recording a profile is of, and which part of it, so that its copies count once.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sample.h"
#include "convert/process/address_space.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::profile {

// A window, or a selection of one, by its ProfileId. No two windows have one shape.
struct WindowId {
  uint64_t shape = 0;
  uint64_t selection = 0;

  bool operator==(const WindowId&) const = default;
};
UNWINDFS_FIELDS(WindowId, shape, selection)

// It is made only of what a view shows, so a view from before there were ids has the same one as
// a view of its recording that is made today. Ids are stored: the hashes must not change.
struct ProfileId {
  // Of what every policy and filter leaves of each sample: its time from the first, its period and
  // its offset in its file.
  uint64_t shape = 0;
  // Of the host, its clock, and the samples' own times, tasks and addresses. 0 under the anonymous
  // policy.
  uint64_t origin = 0;
  uint64_t selection = 0;         // 0 for the whole recording.
  std::vector<WindowId> windows;  // That it was joined from, before its own selection.

  bool IsOfSameRecording(const ProfileId& other) const {
    return shape == other.shape && (origin == other.origin || origin == 0 || other.origin == 0);
  }
  bool operator==(const ProfileId&) const = default;
};
UNWINDFS_FIELDS(ProfileId, shape, origin, selection, windows)

// Is given each sample of a whole recording or of its view, in order of time.
class IdMaker {
 public:
  IdMaker(const perf::Metadata& view, sanitize::Policy policy);

  void Add(const perf::Sample& sample, const process::AddressSpace& code);
  ProfileId id() const { return {id_.shape, is_anonymous_ ? 0 : id_.origin | 1}; }

 private:
  ProfileId id_;
  uint64_t first_ns_ = 0;
  bool is_anonymous_;
};

// For a view that has no trailer to say it.
Result<ProfileId> IdOfView(int view_fd, sanitize::Policy policy);

}  // namespace unwindfs::profile
