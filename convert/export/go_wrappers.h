// Go's compiler makes wrappers: for a method that is called through a pointer or an interface, for
// a call between its two conventions, for each use of a generic function, and for `go` and `defer`.
// Go's own profiles leave them out, and its compiler takes only a stack's last two frames as a
// call.
#pragma once

#include "convert/profile/frame_labels.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

// `labels` have their sources. A location that is only a wrapper is left with no labels.
void RemoveGoWrappers(const profile::Profile& profile, profile::FrameLabels& labels);

}  // namespace unwindfs::exports
