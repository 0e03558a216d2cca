// The one rule for "better", by which the index, the archive, the mount and a question choose
// between two versions of a recording's callchains: one that has more of something replaces one
// that has no more of anything, and nothing else does.
#pragma once

#include <cstdint>
#include "convert/base/fields.h"

namespace unwindfs::profile {

// Of a callchain, or summed over many.
struct Worth {
  uint64_t frames = 0;  // Not the inferred ones.
  uint64_t facts = 0;   // What else is known: a name, a line, that the chain ends at a root.

  bool LosesNothingOf(const Worth& other) const {
    return frames >= other.frames && facts >= other.facts;
  }
  bool IsBetterThan(const Worth& other) const {
    return LosesNothingOf(other) && !other.LosesNothingOf(*this);
  }
};
UNWINDFS_FIELDS(Worth, frames, facts)

}  // namespace unwindfs::profile
