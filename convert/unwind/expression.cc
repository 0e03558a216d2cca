#include "convert/unwind/expression.h"

#include <dwarf.h>

#include <array>

namespace unwindfs::unwind {
namespace {

constexpr size_t kMaxExpressionDepth = 32;
constexpr size_t kMaxExpressionSteps = 256;

class Evaluator {
 public:
  Evaluator(FrameState& frame, std::optional<uint64_t> cfa)
      : frame_(frame), cfa_(cfa), mask_(frame.machine().word_mask()) {}

  std::optional<uint64_t> Run(const arch::Expression& expression) {
    for (size_t steps = 0; next_ < expression.size() && !failure_; ++steps) {
      Execute(expression[next_++]);
      if (steps == kMaxExpressionSteps) Reject();
    }
    const uint64_t result = Pop();
    if (!failure_) return result;
    frame_.StopWith(*failure_);
    return std::nullopt;
  }

 private:
  // Like Cursor, this remembers its first failure and gives zeros from then on.
  uint64_t Reject(Stop stop = Stop::kBadUnwindInfo) {
    if (!failure_) failure_ = stop;
    return 0;
  }
  uint64_t ValueOf(std::optional<uint64_t> value) {
    return value ? *value : Reject(frame_.failure());
  }
  uint64_t Peek(uint64_t index) { return index < depth_ ? stack_[depth_ - 1 - index] : Reject(); }
  uint64_t Pop() { return depth_ > 0 ? stack_[--depth_] : Reject(); }
  void Push(uint64_t value) {
    if (depth_ < stack_.size()) {
      stack_[depth_++] = value & mask_;
    } else {
      Reject();
    }
  }
  int64_t Signed(uint64_t value) const {
    return mask_ == UINT32_MAX ? static_cast<int32_t>(value) : static_cast<int64_t>(value);
  }

  uint64_t Dereference(uint64_t size) {
    const uint64_t address = Pop();
    if (failure_ || size == 0 || size > frame_.machine().word_size) return Reject();
    return ValueOf(frame_.ReadWord(address)) & (UINT64_MAX >> (64 - 8 * size));
  }

  // Moves the top entry down, to below the next `count`.
  void Sink(size_t count) {
    const uint64_t top = Peek(0);
    Peek(count);
    if (failure_) return;
    for (size_t index = 1; index <= count; ++index) stack_[depth_ - index] = Peek(index);
    stack_[depth_ - 1 - count] = top;
  }

  void Execute(const arch::Operation& operation) {
    switch (operation.code) {
      case DW_OP_constu:
        return Push(operation.operand);
      case DW_OP_bregx:
        return Push(ValueOf(frame_.Register(operation.operand)) + operation.offset);
      case DW_OP_call_frame_cfa:
        return Push(cfa_ ? *cfa_ : Reject());
      case DW_OP_plus_uconst:
        return Push(Pop() + operation.operand);
      case DW_OP_deref:
        return Push(Dereference(frame_.machine().word_size));
      case DW_OP_deref_size:
        return Push(Dereference(operation.operand));
      case DW_OP_dup:
        return Push(Peek(0));
      case DW_OP_over:
        return Push(Peek(1));
      case DW_OP_pick:
        return Push(Peek(operation.operand));
      case DW_OP_drop:
        Pop();
        return;
      case DW_OP_swap:
        return Sink(1);
      case DW_OP_rot:
        return Sink(2);
      case DW_OP_neg:
        return Push(-Pop());
      case DW_OP_not:
        return Push(~Pop());
      case DW_OP_abs:
        return Push(Signed(Peek(0)) < 0 ? -Pop() : Pop());
      case DW_OP_bra:
        if (Pop() != 0) next_ = operation.operand;
        return;
      case DW_OP_skip:
        next_ = operation.operand;
        return;
      case DW_OP_nop:
        return;
      default:
        const uint64_t right = Pop();
        return Push(Combine(operation.code, Pop(), right));
    }
  }

  uint64_t Combine(uint8_t code, uint64_t left, uint64_t right) {
    switch (code) {
      case DW_OP_plus:
        return left + right;
      case DW_OP_minus:
        return left - right;
      case DW_OP_mul:
        return left * right;
      case DW_OP_div:
        if (right == 0) return Reject();
        return Signed(right) == -1 ? -left : Signed(left) / Signed(right);
      case DW_OP_mod:
        return right != 0 ? left % right : Reject();
      case DW_OP_and:
        return left & right;
      case DW_OP_or:
        return left | right;
      case DW_OP_xor:
        return left ^ right;
      case DW_OP_shl:
        return right < 64 ? left << right : 0;
      case DW_OP_shr:
        return right < 64 ? left >> right : 0;
      case DW_OP_shra:
        return Signed(left) >> (right < 64 ? right : 63);
      case DW_OP_eq:
        return left == right;
      case DW_OP_ne:
        return left != right;
      case DW_OP_lt:
        return Signed(left) < Signed(right);
      case DW_OP_le:
        return Signed(left) <= Signed(right);
      case DW_OP_gt:
        return Signed(left) > Signed(right);
      case DW_OP_ge:
        return Signed(left) >= Signed(right);
      default:
        return Reject();
    }
  }

  FrameState& frame_;
  const std::optional<uint64_t> cfa_;
  const uint64_t mask_;
  std::array<uint64_t, kMaxExpressionDepth> stack_;
  size_t depth_ = 0;
  size_t next_ = 0;
  std::optional<Stop> failure_;
};

}  // namespace

std::optional<uint64_t> Evaluate(const arch::Expression& expression, FrameState& frame,
                                 std::optional<uint64_t> cfa) {
  return Evaluator(frame, cfa).Run(expression);
}

}  // namespace unwindfs::unwind
