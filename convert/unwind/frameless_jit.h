// JIT code is unwound by its frame pointer, which skips a caller while the code has no frame of its
// own: in a stub, and in a method's first and last instructions. Its instructions are not in the
// recording, so this goes by where the sample has a return address.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "convert/unwind/frame_state.h"

namespace unwindfs::unwind {

struct JitStep {
  bool is_taken = false;     // Otherwise the code seems to have its frame, and nothing was changed.
  bool is_inferred = false;  // The sample may as well be read the other way.
};

// What is known of the code besides its sample.
struct JitHints {
  // V8's frames often have an old return address on top, and its code starts on a boundary.
  bool leaves_old_words = false;
  // Whether the link register points into another function than the program counter does.
  std::optional<bool> links_elsewhere;
};

// The frame's address must be exact.
JitStep StepIfFrameless(FrameState& frame, JitHints hints,
                        const std::function<bool(uint64_t)>& may_be_return_address);

}  // namespace unwindfs::unwind
