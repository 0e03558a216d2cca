// Each step moves a FrameState from one frame to its caller's. When one returns false, the state
// says why and is of no further use.
#pragma once

#include <cstdint>

#include "convert/arch/rule.h"
#include "convert/unwind/frame_state.h"

namespace unwindfs::unwind {

// For a rule that starts from the stack pointer, when JIT code has left that unknown.
bool FindCfaByFrameRecord(const arch::Rule& rule, FrameState& frame, uint64_t& cfa);

[[gnu::always_inline]] inline bool StepByOffsets(const arch::Rule& rule, FrameState& frame) {
  uint64_t cfa = frame.sp + rule.cfa_offset;
  if (rule.cfa_register != frame.machine().sp) {
    uint64_t base = 0;
    if (!frame.Get(rule.cfa_register, base)) return false;
    cfa = base + rule.cfa_offset;
  } else if (!frame.sp_is_exact && !FindCfaByFrameRecord(rule, frame, cfa)) {
    return false;
  }
  if (cfa <= frame.sp) [[unlikely]] {
    return frame.StopWith(Stop::kBadUnwindInfo);
  }
  frame.NoteSaved(rule, cfa);
  frame.sp = cfa;
  frame.sp_is_exact = true;
  frame.pc_is_exact = false;
  return frame.Read(cfa + rule.return_offset, frame.pc);
}

bool StepByExpressions(const arch::Rule& rule, FrameState& frame);

// The caller of these two must check that the frame they lead to is plausible.
bool StepByFramePointer(FrameState& frame);
// Recognizes a system call or a signal's return by what the kernel's ABI puts on the stack.
bool StepOutOfCompatVdso(FrameState& frame);

}  // namespace unwindfs::unwind
