// Evaluates the DWARF expressions of CFI. They come from untrusted binaries, so depth and steps are
// bounded, and the only memory they can see is the stack copy.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/arch/rule.h"
#include "convert/unwind/frame_state.h"

namespace unwindfs::unwind {

// `cfa` is absent in the expression that defines it. On failure, `frame` says why.
std::optional<uint64_t> Evaluate(const arch::Expression& expression, FrameState& frame,
                                 std::optional<uint64_t> cfa);

}  // namespace unwindfs::unwind
