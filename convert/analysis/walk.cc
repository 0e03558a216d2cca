#include "convert/analysis/walk.h"

#include <bit>
#include <utility>

namespace unwindfs::analysis {

bool MayBeAlignedAlike(Value a, Value b) {
  return a.Above(b).value_or(0) % arch::kStackAlignment == 0;
}

bool BreaksCallersFrame(const arch::Machine& machine, const State& state) {
  if (state.registers[machine.sp].Above(Value::Initial(machine.sp)).value_or(0) > 0) return true;
  for (uint32_t left = machine.preserved_registers & ~state.saved; left != 0; left &= left - 1) {
    const int reg = std::countr_zero(left);
    if (reg != machine.sp && state.registers[reg] != Value::Initial(reg)) return true;
  }
  return false;
}

Walk::Walk(Instructions& instructions, uint64_t start, int budget)
    : instructions_(instructions),
      interpreter_(instructions.machine()),
      budget_(budget),
      path_{.address = start, .state = Interpreter::Start()} {
  visited_.reserve(100);
}

bool Walk::Return(const Callee& callee) {
  const arch::Machine& machine = instructions_.machine();
  State& state = path_.state;
  const Value sp = state.registers[machine.sp];
  if (callee.returns == Callee::Returns::kNever) return false;
  // A compiler may know that this call does not return, though other calls of the callee do.
  if (callee.returns == Callee::Returns::kPerhaps ||
      instructions_.At(path_.address).flow == arch::Flow::kPadding) {
    if (state.calls++ == 0) state.sp_at_call = sp;
    if (!MayBeAlignedAlike(sp, state.sp_at_call)) return false;
  }
  interpreter_.Call(state, callee.kept_registers);
  if (callee.popped_bytes > 0) interpreter_.Set(state, machine.sp, sp.Plus(callee.popped_bytes));
  return true;
}

// Some linkers fill the gaps between functions with traps.
void Walk::FallThrough() {
  constexpr int kLongestGap = 64;
  instruction_.flow = arch::Flow::kJump;
  instruction_.target = path_.address + instruction_.size;
  for (int count = 0; count < kLongestGap; ++count) {
    const arch::Instruction next = instructions_.At(instruction_.target);
    if (next.flow != arch::Flow::kStop) break;
    instruction_.target += next.size;
  }
}

void Walk::ResumeAt(uint64_t address, const State& state) {
  path_ = {address, state};
  has_begun_ = false;
  goes_on_ = true;
}

void Walk::Run() {
  using arch::Flow;
  interpreter_.Execute(instruction_, path_.state);
  path_.address += instruction_.size;
  switch (instruction_.flow) {
    case Flow::kBranch:
      if (!visited_.contains(instruction_.target)) {
        branches_.push_back({instruction_.target, path_.state});
      }
      break;
    case Flow::kIndirectJump:
      for (const uint64_t target : instructions_.SomeCasesOf(path_.address - instruction_.size)) {
        // A case that cannot happen may lead to the end of the function.
        if (instructions_.At(target).flow == Flow::kPadding) continue;
        branches_.push_back({target, path_.state});
      }
      goes_on_ = false;
      break;
    case Flow::kJump:
      path_.address = instruction_.target;
      break;
    case Flow::kCall:
    case Flow::kIndirectCall:
      goes_on_ = Return(callee_);
      break;
    case Flow::kSystemCall:
      interpreter_.Set(path_.state, instructions_.machine().system_calls.result, {});
      break;
    default:
      goes_on_ = instruction_.is_plain();
  }
}

// False if the path ends here, or is put off.
bool Walk::Arrive() {
  if (!visited_.insert(path_.address).second) return false;
  --budget_;
  instruction_ = instructions_.At(path_.address);
  if (!instruction_.is_call()) return true;
  const arch::Flow next = instructions_.At(path_.address + instruction_.size).flow;
  (next == arch::Flow::kPadding ? last_calls_ : calls_).paths.push_back(path_);
  return false;
}

bool Walk::ResumeAtCall() {
  Queue& queue = calls_.taken < calls_.paths.size() ? calls_ : last_calls_;
  if (queue.taken == queue.paths.size()) return false;
  path_ = queue.paths[queue.taken++];
  instruction_ = instructions_.At(path_.address);
  callee_ = {};
  return true;
}

bool Walk::Next() {
  if (std::exchange(has_begun_, true) && goes_on_) Run();
  if (budget_ <= 0) return false;
  if (std::exchange(goes_on_, true) && Arrive()) return true;
  while (!branches_.empty() && budget_ > 0) {
    path_ = branches_.back();
    branches_.pop_back();
    if (Arrive()) return true;
  }
  return ResumeAtCall();
}

}  // namespace unwindfs::analysis
