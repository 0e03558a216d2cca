// How stitching did in trials. A trial cuts a known chain, continues it from the other chains, and
// compares. Only those that got an inferred frame count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace unwindfs::unwind {

struct TrialCounts {
  // An ordinary chain is cut to half of its copy, so it checks the frames near the cut. An anchor
  // is cut to an ordinary copy, and checks far ones too.
  uint64_t count = 0;
  uint64_t wrong_near = 0;
  uint64_t far_count = 0;  // They are among `count`.
  uint64_t wrong_far = 0;

  // The share of extended chains that have a wrong frame.
  std::optional<double> EstimatedError() const {
    if (count == 0) return std::nullopt;
    // Anchors are few, so that one failure among them says little: it counts as a near one.
    const uint64_t lone = std::min<uint64_t>(wrong_far, 1);
    // A third of a failure is added, so that a few trials without one do not pass for certainty.
    const double near =
        static_cast<double>(3 * (wrong_near + lone) + 1) / static_cast<double>(3 * count + 2);
    const double far = static_cast<double>(wrong_far - lone) /
                       static_cast<double>(std::max<uint64_t>(far_count, 1));
    return near + (1 - near) * far;
  }
};

}  // namespace unwindfs::unwind
