#include "convert/unwind/frameless_jit.h"

#include <algorithm>
#include <optional>

#include "convert/arch/machine.h"

namespace unwindfs::unwind {
namespace {

using ReturnAddressTest = std::function<bool(uint64_t)>;

void ReturnTo(FrameState& frame, uint64_t pc, uint64_t sp) {
  frame.pc = pc;
  frame.sp = sp;
  frame.pc_is_exact = false;
}

// Once a method has its frame, the register holds the return address that is in that frame, or that
// of a call of its own. Only the method's bounds tell the latter from a caller's that is near.
JitStep StepByLinkRegister(FrameState& frame, uint64_t fp, std::optional<bool> links_elsewhere,
                           const ReturnAddressTest& may_return_to) {
  constexpr uint64_t kLargestMethod = 64 << 10;
  const arch::Machine& machine = frame.machine();
  const std::optional<uint64_t> link = frame.Register(machine.return_column);
  if (!link || *link == frame.pc || !links_elsewhere.value_or(true) || !may_return_to(*link) ||
      frame.ReadWord(fp + machine.word_size).value_or(*link) == *link) {
    return {};
  }
  if (!links_elsewhere && std::max(*link, frame.pc) - std::min(*link, frame.pc) < kLargestMethod) {
    return {.is_inferred = true};
  }
  ReturnTo(frame, *link, frame.sp);
  return {.is_taken = true, .is_inferred = true};
}

// A whole frame can hold the same words, left by an earlier call, but seldom at the same time as
// the program counter fits.
bool StepOutOfPrologue(FrameState& frame, uint64_t fp, const arch::JitPrologue& prologue,
                       const ReturnAddressTest& may_return_to) {
  const arch::Machine& machine = frame.machine();
  if (frame.pc % 16 != prologue.offset || (fp == frame.sp) != prologue.fp_is_sp) return false;
  const uint64_t slot = frame.sp + prologue.return_word * machine.word_size;
  const uint64_t fp_slot = slot - machine.word_size;
  if (!prologue.fp_is_sp &&
      (fp <= slot || (prologue.has_saved_fp && frame.ReadWord(fp_slot) != fp))) {
    return false;
  }
  // A record at the stack pointer is a whole frame's, if it is not what an earlier call left.
  if (prologue.fp_is_sp && frame.ReadWord(fp_slot).value_or(0) <= slot) return false;
  const std::optional<uint64_t> word = frame.ReadWord(slot);
  if (!word || !may_return_to(*word)) return false;
  if (prologue.fp_is_sp) frame.SetAddress(machine.fp, fp_slot);
  ReturnTo(frame, *word, slot + machine.word_size);
  return true;
}

}  // namespace

//   The sample has                                        The caller is         The step is
//   a return address on top, where a call on an           that address          proven, if it is
//     aligned stack leaves it                                                     in a binary
//   one on top of an unaligned stack, which may be old    that address          inferred
//   one on top of V8's stack, past a function's start     by the frame pointer  inferred
//   the stack and the alignment of a known prologue       the address in it     inferred
//   the frame pointer's value and a return address        by the frame pointer  inferred
//   a link register that points into another function     that address          inferred
//   a near link register, in code of unknown bounds       by the frame pointer  inferred
JitStep StepIfFrameless(FrameState& frame, JitHints hints,
                        const ReturnAddressTest& may_be_return_address) {
  const arch::Machine& machine = frame.machine();
  const std::optional<uint64_t> fp = frame.Register(machine.fp);
  if (!fp) return {};
  if (machine.has_link_register()) {
    return StepByLinkRegister(frame, *fp, hints.links_elsewhere, may_be_return_address);
  }

  const std::optional<uint64_t> top = frame.ReadWord(frame.sp);
  const uint64_t next = frame.sp + machine.word_size;
  if (top && *fp != frame.sp && may_be_return_address(*top)) {
    if (hints.leaves_old_words && frame.pc % 32 != 0) return {.is_inferred = true};
    // Where calls align the stack, a whole frame ends on a boundary and a return address does not,
    // so an old one cannot be on top.
    const bool is_aligned = next % arch::kStackAlignment == 0;
    ReturnTo(frame, *top, next);
    return {.is_taken = true, .is_inferred = !is_aligned};
  }
  for (const arch::JitPrologue& prologue : machine.known_code.jit_prologues) {
    if (hints.leaves_old_words && prologue.return_word > 1) continue;
    if (StepOutOfPrologue(frame, *fp, prologue, may_be_return_address)) {
      return {.is_taken = true, .is_inferred = true};
    }
  }
  // The frame pointer may have just been pushed, by a prologue of another shape.
  return {.is_inferred = top == fp && may_be_return_address(frame.ReadWord(next).value_or(0))};
}

}  // namespace unwindfs::unwind
