#include "convert/unwind/step.h"

#include <array>
#include <bit>

#include "convert/unwind/expression.h"

namespace unwindfs::unwind {
namespace {

// GCC's CFI for a realigned stack finds each saved register through the frame pointer, even after
// the epilogue has popped them all. Such a slot is outside the frame.
bool IsStaleSlot(const arch::Rule& rule, const arch::Recovery& recovery, uint64_t address,
                 const FrameState& frame, uint64_t cfa) {
  if (rule.is_signal_frame || recovery.is_value || !frame.pc_is_exact) return false;
  return address < frame.sp || (address >= cfa && recovery.expression.size() == 2 &&
                                recovery.expression[1].operand == frame.machine().fp);
}

class FrameStateReader final : public arch::FrameReader {
 public:
  explicit FrameStateReader(FrameState& frame) : frame_(frame) {}

  bool pc_is_exact() const override { return frame_.pc_is_exact; }
  uint64_t sp() const override { return frame_.sp; }
  std::optional<uint64_t> Register(unsigned number) override { return frame_.Register(number); }
  std::optional<uint64_t> StackWord(uint64_t offset) override {
    return frame_.ReadWord(frame_.sp + offset);
  }

 private:
  FrameState& frame_;
};

}  // namespace

// If the function has a frame record, the frame pointer is the record's address, and the rule says
// how far the record is from the CFA.
bool FindCfaByFrameRecord(const arch::Rule& rule, FrameState& frame, uint64_t& cfa) {
  const arch::Machine& machine = frame.machine();
  const bool has_record = (rule.saved_mask >> machine.fp & 1) != 0 &&
                          rule.saved_offsets[machine.fp] + machine.word_size == rule.return_offset;
  if (!has_record) return frame.StopWith(Stop::kBadUnwindInfo);
  if (!frame.Get(machine.fp, cfa)) return false;
  cfa -= rule.saved_offsets[machine.fp];
  return true;
}

bool StepByExpressions(const arch::Rule& rule, FrameState& frame) {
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
  for (const arch::Recovery& recovery : rule.recoveries) {
    std::optional<uint64_t> word = Evaluate(recovery.expression, frame, cfa);
    if (recovery.target == arch::Recovery::kReturnAddress || recovery.target == machine.sp) {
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

  if (!return_address) return frame.StopWith(Stop::kBadUnwindInfo);
  // A signal handler may have a stack of its own. A function that was interrupted may have no
  // frame, but one that has made a call must have.
  if (!rule.is_signal_frame) {
    const bool moved_up = frame.pc_is_exact ? sp >= frame.sp : sp > frame.sp;
    if (!moved_up) return frame.StopWith(Stop::kBadUnwindInfo);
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
    return frame.StopWith(Stop::kNoUnwindInfo);
  }
  frame.Forget(UINT32_MAX);
  frame.SetAddress(machine.fp, *record);
  frame.sp = *record + 2 * uint64_t{machine.word_size};
  frame.sp_is_exact = machine.frame_record_ends_frame;
  frame.pc_is_exact = false;
  return frame.Read(*record + machine.word_size, frame.pc);
}

bool StepOutOfCompatVdso(FrameState& frame) {
  FrameStateReader reader(frame);
  const arch::Rule* rule = frame.machine().known_code.compat_vdso_rule(reader);
  if (rule == nullptr) return frame.StopWith(Stop::kNoBinary);
  return rule->kind == arch::RuleKind::kOffsets ? StepByOffsets(*rule, frame)
                                                : StepByExpressions(*rule, frame);
}

}  // namespace unwindfs::unwind
