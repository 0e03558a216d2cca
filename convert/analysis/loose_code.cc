#include "convert/analysis/loose_code.h"

#include <algorithm>
#include <bit>

namespace unwindfs::analysis {

bool LooseCode::Admits(const Walk& walk) {
  const State& state = walk.state();
  const Value sp = state.registers[machine_.sp];
  const bool is_call = walk.instruction().is_call();
  const bool is_dispatch =
      walk.instruction().flow == arch::Flow::kIndirectJump && sp != Value::Initial(machine_.sp);
  if (is_reading()) {
    uses_frame_ |= is_call || is_dispatch;
    return !is_dispatch || (has_dispatch_ && sp == frame_->registers[machine_.sp]);
  }
  if (!prologue_ && state.has_moved_sp) prologue_ = walk.address();
  if (has_dispatch_ || walk.address() < start_ || walk.address() >= end_) return true;
  has_dispatch_ = is_dispatch;
  // A landing pad has none of a call's arguments on the stack, where i386 has them all.
  if (!is_dispatch && (!is_call || machine_.word_size == 4 || !state.has_moved_sp)) return true;
  const int64_t rise = frame_ ? sp.Above(frame_->registers[machine_.sp]).value_or(-1) : 1;
  if (is_dispatch || rise > 0 ||
      (rise == 0 && std::popcount(state.saved) > std::popcount(frame_->saved))) {
    frame_ = state;
  }
  return true;
}

void LooseCode::EndBefore(uint64_t address) {
  if (address > start_) end_ = std::min(end_, address);
}

bool LooseCode::ResumeAtNextPiece(Walk& walk, uint64_t last) {
  if (!frame_ || walk.budget_left() <= 0) return false;
  piece_ = instructions_.FirstUnknown(piece_, [&](uint64_t at) { return walk.HasVisited(at); });
  if (piece_ > last || piece_ >= end_ || walk.HasVisited(piece_)) return false;
  // Otherwise the frame is that of a function to which the start has jumped.
  if (prologue_ < start_ || prologue_ > piece_) return false;
  State state = *frame_;
  state.calls = 0;
  if (!has_dispatch_) walk.interpreter().Call(state);
  walk.ResumeAt(piece_, state);
  uses_frame_ = false;
  return true;
}

}  // namespace unwindfs::analysis
