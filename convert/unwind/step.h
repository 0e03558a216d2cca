// Each of these moves a FrameState from one frame to its caller's, and gives the return address.
// When one gives nothing, the state says why and is of no further use.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/binary/rule.h"
#include "convert/unwind/frame_state.h"

namespace unwindfs {

std::optional<uint64_t> CfaFromRegister(const Rule& rule, FrameState& frame);

inline std::optional<uint64_t> StepByOffsets(const Rule& rule, FrameState& frame) {
  uint64_t cfa = frame.sp + rule.cfa_offset;
  if (rule.cfa_register != frame.machine().sp || !frame.sp_is_exact) {
    const std::optional<uint64_t> found = CfaFromRegister(rule, frame);
    if (!found) return std::nullopt;
    cfa = *found;
    frame.sp_is_exact = true;
  }
  if (cfa <= frame.sp) [[unlikely]] {
    return frame.Fail(Stop::kBadUnwindInfo);
  }
  frame.NoteSaved(rule, cfa);
  frame.sp = cfa;
  frame.pc_is_exact = false;
  return frame.ReadWord(cfa + rule.return_offset);
}

std::optional<uint64_t> StepByExpressions(const Rule& rule, FrameState& frame);

// The caller checks that the result is plausible.
std::optional<uint64_t> StepByFramePointer(FrameState& frame);

// Recognizes a system call or a signal's return by what the kernel's ABI puts on the stack.
std::optional<uint64_t> StepOutOfCompatVdso(FrameState& frame);

}  // namespace unwindfs
