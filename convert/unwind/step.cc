#include "convert/unwind/step.h"

#include <array>
#include <bit>

#include "convert/cfi/known_code.h"
#include "convert/unwind/expression.h"

namespace unwindfs::unwind {
namespace {

// GCC's CFI for a realigned stack finds each saved register through the frame pointer, even after
// the epilogue has popped them all. Such a slot is outside the frame.
bool IsStaleSlot(const cfi::Rule& rule, const cfi::Recovery& recovery, uint64_t address,
                 const FrameState& frame, uint64_t cfa) {
  if (rule.is_signal_frame || recovery.is_value || !frame.pc_is_exact) return false;
  return address < frame.sp || (address >= cfa && recovery.expression.size() == 2 &&
                                recovery.expression[1].operand == frame.machine().fp);
}

}  // namespace

// If the function has a frame record, the frame pointer is the address of that, and the rule says
// how far it is from the CFA.
bool FindCfaByFrameRecord(const cfi::Rule& rule, FrameState& frame, uint64_t& cfa) {
  const arch::Machine& machine = frame.machine();
  const bool has_record = (rule.saved_mask >> machine.fp & 1) != 0 &&
                          rule.saved_offsets[machine.fp] + machine.word_size == rule.return_offset;
  if (!has_record) return frame.Abandon(Stop::kBadUnwindInfo);
  if (!frame.Get(machine.fp, cfa)) return false;
  cfa -= rule.saved_offsets[machine.fp];
  return true;
}

bool StepByExpressions(const cfi::Rule& rule, FrameState& frame) {
  const arch::Machine& machine = frame.machine();
  // A function's own calls overwrite its link register.
  if (machine.has_link_register() && !frame.pc_is_exact) frame.Forget(1U << machine.return_column);
  const std::optional<uint64_t> cfa = Evaluate(rule.cfa, frame, std::nullopt);
  if (!cfa) return false;

  // Every expression sees this frame's registers, so none is changed until all are evaluated.
  std::optional<uint64_t> return_address;
  uint64_t sp = *cfa;
  std::array<uint64_t, arch::kRegisterCount> words;
  uint32_t values = 0;
  uint32_t addresses = 0;
  uint32_t lost = 0;
  for (const cfi::Recovery& recovery : rule.recoveries) {
    std::optional<uint64_t> word = Evaluate(recovery.expression, frame, cfa);
    if (recovery.target == cfi::Recovery::kReturnAddress || recovery.target == machine.sp) {
      if (word && !recovery.is_value) word = frame.ReadWord(*word);
      if (!word) return false;
      if (recovery.target == machine.sp) {
        sp = *word;
      } else {
        return_address = word;
      }
    } else if (!word) {
      lost |= 1U << recovery.target;
    } else if (!IsStaleSlot(rule, recovery, *word, frame, *cfa)) {
      words[recovery.target] = *word;
      (recovery.is_value ? values : addresses) |= 1U << recovery.target;
    }
  }

  if (!return_address) return frame.Abandon(Stop::kBadUnwindInfo);
  // A signal handler may have a stack of its own. A function that was interrupted may have no
  // frame, but one that has made a call must have.
  if (!rule.is_signal_frame) {
    const bool moved_up = frame.pc_is_exact ? sp >= frame.sp : sp > frame.sp;
    if (!moved_up) return frame.Abandon(Stop::kBadUnwindInfo);
  }
  for (uint32_t left = values | addresses; left != 0; left &= left - 1) {
    const int number = std::countr_zero(left);
    if ((values >> number & 1) != 0) {
      frame.SetValue(number, words[number]);
    } else {
      frame.SetAddress(number, words[number]);
    }
  }
  frame.Forget(lost);
  frame.sp = sp;
  frame.sp_is_exact = true;
  frame.pc_is_exact = rule.is_signal_frame;
  frame.pc = *return_address;
  return true;
}

bool StepByFramePointer(FrameState& frame) {
  // No compiler's frame is this large, so a pointer this far away is some other value.
  constexpr uint64_t kMaxFrameSize = 1 << 20;
  const arch::Machine& machine = frame.machine();
  const std::optional<uint64_t> record = frame.Register(machine.fp);
  if (!record && frame.failure() == Stop::kStackCopyExhausted) return false;
  if (!record || *record % machine.word_size != 0 || *record - frame.sp > kMaxFrameSize) {
    return frame.Abandon(Stop::kNoUnwindInfo);
  }
  frame.Forget(UINT32_MAX);
  frame.SetAddress(machine.fp, *record);
  frame.sp = *record + 2 * uint64_t{machine.word_size};
  // On aarch64 the record can be anywhere in its frame.
  frame.sp_is_exact = !machine.has_link_register();
  frame.pc_is_exact = false;
  return frame.Read(*record + machine.word_size, frame.pc);
}

bool StepOutOfCompatVdso(FrameState& frame) {
  const auto word = [&frame](uint64_t offset) { return frame.ReadWord(frame.sp + offset); };
  if (frame.pc_is_exact) {
    // __kernel_vsyscall pushes ecx, edx and ebp, and the kernel preserves the first two.
    constexpr unsigned kEcx = 1;
    constexpr unsigned kEdx = 2;
    static const cfi::Rule in_system_call = [] {
      cfi::Rule rule{.kind = cfi::RuleKind::kOffsets,
                     .cfa_register = arch::kI386.sp,
                     .return_offset = -4,
                     .cfa_offset = 16,
                     .saved_mask = 1U << arch::kI386.fp};
      rule.saved_offsets[arch::kI386.fp] = -16;
      return rule;
    }();
    if (word(8) && word(8) == frame.Register(kEcx) && word(4) == frame.Register(kEdx)) {
      return StepByOffsets(in_system_call, frame);
    }
  }
  // An rt_sigframe points at its own siginfo_t and ucontext_t. Both kinds of frame have a
  // sigcontext, with the selectors of 32-bit user code.
  static const cfi::Rule plain_signal = cfi::SignalContextRule(arch::kI386, 4);
  static const cfi::Rule rt_signal = cfi::SignalContextRule(arch::kI386, 160);
  const bool is_rt = word(4) == frame.sp + 12 && word(8) == frame.sp + 140;
  const uint64_t context = is_rt ? 160 : 4;
  const uint64_t cs = word(context + 60).value_or(0) & 0xffff;
  const uint64_t ss = word(context + 72).value_or(0) & 0xffff;
  const bool has_context = ((cs == 0x23 && ss == 0x2b) || (cs == 0x73 && ss == 0x7b)) &&
                           word(context + 28) == word(context + 68);
  if (!has_context) return frame.Abandon(Stop::kNoBinary);
  return StepByExpressions(is_rt ? rt_signal : plain_signal, frame);
}

}  // namespace unwindfs::unwind
