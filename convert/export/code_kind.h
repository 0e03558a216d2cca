// Tells a program's own code from its libraries', and from the rest.
#pragma once

#include "convert/export/stack_tree.h"
#include "convert/profile/frame_labels.h"

namespace unwindfs::exports {

// `strings` are those of the label.
CodeKind KindOfCode(const profile::Module& module, const profile::FrameLabel& label,
                    const profile::StringTable& strings);

}  // namespace unwindfs::exports
