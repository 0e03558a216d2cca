#include "convert/analysis/entry_search.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "convert/analysis/frame_rule.h"

namespace unwindfs::analysis {
namespace {

// In bytes.
constexpr uint64_t kNearbyEntry = 1 << 10;
constexpr uint64_t kFarthestEntry = 64 << 10;
constexpr uint64_t kLongestPrologue = 128;
constexpr uint64_t kLongestColdRun = 1 << 10;
// In instructions.
constexpr int kEntryBudget = 16 << 10;    // For one start.
constexpr int kSearchBudget = 256 << 10;  // For all.
constexpr int kCheckedBeyond = 256;       // After the address, to bear out a start or refute it.

// Where every frame is aligned, this tells that a path has run on into the next function.
bool BeginsSecondFrame(const arch::Machine& machine, const arch::Instruction& instruction,
                       const State& state) {
  if (!machine.has_link_register() || (state.saved >> machine.return_column & 1) == 0) return false;
  const auto has = [&](arch::Effect::Kind kind, uint8_t reg) {
    return std::ranges::any_of(instruction.effects(), [&](const arch::Effect& effect) {
      return effect.kind == kind && effect.reg == reg;
    });
  };
  // After an epilogue, it is the first frame of a function that was jumped to.
  return state.registers[machine.return_column] != Value::Initial(machine.return_column) &&
         has(arch::Effect::Kind::kStore, machine.return_column) &&
         (has(arch::Effect::Kind::kStore, machine.fp) || has(arch::Effect::Kind::kSet, machine.sp));
}

}  // namespace

EntrySearch::EntrySearch(Instructions& instructions, Callees& callees, uint64_t pc, bool is_exact,
                         std::span<const uint64_t> same_frame)
    : instructions_(instructions),
      machine_(instructions.machine()),
      callees_(callees),
      pc_(pc),
      is_exact_(is_exact),
      same_frame_(same_frame.begin(), same_frame.end()) {}

std::optional<arch::Rule> EntrySearch::FromNearbyWholeFunction() {
  Reading best = Best(pc_, kNearbyEntry);
  return best.is_whole ? Undisputed(std::move(best)) : std::nullopt;
}

std::optional<int64_t> EntrySearch::FramePointerHeight() {
  return Best(pc_, kFarthestEntry).frame_pointer_height;
}

// The cold part of a function lies among those of others, so what comes before it says nothing.
std::optional<arch::Rule> EntrySearch::FromLikeliestStart(bool may_be_thunk,
                                                          std::optional<arch::Rule> otherwise) {
  Reading best = Best(pc_, kFarthestEntry);
  const bool is_plain =
      best.strength() >= Reading::kFair && best.after_doubt == 0 && !best.is_landing_pad;
  if (!is_plain && (!may_be_thunk || callees_.CannotStartFunction(pc_))) {
    for (const uint64_t jump : FarJumpsHere()) {
      Reading far = Best(jump, kFarthestEntry);
      // The jump may as well be from a cold part back to here. But cold code is not aligned, and
      // most linkers put it first.
      const bool may_be_hot = best.strength() >= Reading::kFair && best.is_on_boundary();
      if (far.strength() >= Reading::kFair && far.is_on_boundary() && (!may_be_hot || jump > pc_)) {
        return std::move(far.rule);
      }
      // A whole function's own cold part jumps back into it, and BOLT does not align all of those.
      const bool has_run_on = best.after_doubt != 0 && !best.is_on_boundary() && !best.is_whole &&
                              instructions_.At(jump).target > best.start;
      if (best.is_landing_pad || has_run_on) best = {};
    }
  }
  if (otherwise && best.strength() < Reading::kFair) return otherwise;
  std::optional<arch::Rule> rule = may_be_thunk ? Undisputed(std::move(best)) : best.rule;
  return rule ? std::move(rule) : std::move(otherwise);
}

// Only those with the nearest target, since a path from an earlier one may run on from a call that
// never returns.
std::vector<uint64_t> EntrySearch::FarJumpsHere() const {
  constexpr size_t kMostTried = 3;
  if (machine_.far_jumps_into == nullptr) return {};
  const uint64_t last = pc_ - (is_exact_ ? 0 : 1);
  const uint64_t first = last - std::min(last, kLongestColdRun);
  std::vector<uint64_t> jumps;
  uint64_t nearest = 0;
  for (const arch::FarJump& jump : machine_.far_jumps_into(instructions_.code(), first, last)) {
    if (jump.target < nearest || (jump.address >= first && jump.address <= last)) continue;
    if (std::exchange(nearest, jump.target) != jump.target) jumps.clear();
    if (jumps.size() < kMostTried) jumps.push_back(jump.address);
  }
  return jumps;
}

// A function often ends with a call such as that of __stack_chk_fail, and a walk runs on from there
// into the next one, with the wrong frame.
std::optional<arch::Rule> EntrySearch::Undisputed(Reading reading) {
  if (!reading.rule || reading.after_doubt == 0) return std::move(reading.rule);
  if (callees_.CannotStartFunction(reading.after_doubt)) return std::move(reading.rule);
  budget_ = kEntryBudget;
  const std::optional<arch::Rule> other = ReadFrom(reading.after_doubt, pc_).rule;
  return other && other != reading.rule ? std::nullopt : std::move(reading.rule);
}

// The middle of a function can pass for the start of one without a frame, and the middle of a
// prologue for one with a smaller frame. So an earlier start that leads through it is better.
EntrySearch::Reading EntrySearch::Best(uint64_t anchor, uint64_t farthest) {
  Reading best;
  best_start_ = 0;
  budget_ = kSearchBudget;
  const uint64_t step = machine_.instruction_alignment;
  for (uint64_t start = anchor; anchor - start <= farthest && budget_ > 0; start -= step) {
    if (start != anchor && instructions_.code().At(start).empty()) break;
    if (best.strength() == Reading::kStrong && best_start_ - start > kLongestPrologue) break;
    if (!MayStartFunction(start)) continue;
    Reading reading = ReadFrom(start, anchor);
    // A whole function lies between here and the anchor, so nothing before it need be read.
    if (!reading.rule && reading.first_return < anchor && reading.is_typical) {
      farthest = std::min(farthest, anchor - start + kLongestPrologue);
    }
    const bool is_better =
        reading.strength() > best.strength() || (reading.has_frame && reading.passes_best);
    if (!reading.rule || !is_better) continue;
    best = std::move(reading);
    best_start_ = start;
  }
  return best;
}

// It must follow padding, the end of a path, or a call, which may never return.
bool EntrySearch::MayStartFunction(uint64_t address) {
  constexpr size_t kLongestEnd = 10;  // Padding is longer only by prefixes.
  const arch::Flow first = instructions_.At(address).flow;
  if (first == arch::Flow::kStop || (first == arch::Flow::kPadding && address != pc_)) return false;
  const Bytes before = instructions_.code().Before(address, 4);
  return before.empty() || Load<uint32_t>(before.data()) == 0 ||
         instructions_.AnyEndsAt(address, kLongestEnd, [](const arch::Instruction& last) {
           return last.flow != arch::Flow::kNext && last.flow != arch::Flow::kBranch;
         });
}

// Whether the function can be in this state, if the walk began at its start.
bool EntrySearch::IsPossible(Walk& walk, const Callee& callee, Reading& reading) const {
  const State& state = walk.state();
  const arch::Instruction& instruction = walk.instruction();
  const Value entry_sp = Value::Initial(machine_.sp);
  const Value sp = state.registers[machine_.sp];
  const std::optional<int64_t> depth = entry_sp.Above(sp);
  if (BreaksCallersFrame(machine_, state) || BeginsSecondFrame(machine_, instruction, state)) {
    return false;
  }
  if (instruction.flow == arch::Flow::kReturn || instruction.flow == arch::Flow::kTailJump ||
      instruction.flow == arch::Flow::kIndirectJump) {
    reading.is_whole |= depth == 0 && state.has_moved_sp;
    return depth == 0 || instruction.flow == arch::Flow::kIndirectJump;
  }
  if (!instruction.is_call()) return true;
  if (machine_.has_link_register()) return (state.saved >> machine_.return_column & 1) != 0;
  // A compiler need not align the stack for a callee that it knows. On i386 most functions begin
  // with such a call, to find the program counter.
  const bool is_aligned = MayBeAlignedAlike(sp, entry_sp.Plus(machine_.word_size));
  const bool is_known = callee.returns == Callee::Returns::kYes;
  if (!reading.rule && !(is_known && machine_.word_size == 4)) reading.is_aligned &= is_aligned;
  return is_aligned || is_known;
}

std::optional<arch::Rule> EntrySearch::RuleAt(Walk& walk) const {
  State state = walk.state();
  if (!is_exact_ || walk.address() != pc_) walk.interpreter().Call(state);
  return RuleFromEntry(walk.interpreter(), state);
}

// Follows the walk's paths to their ends. False if they refute its start, or its piece of loose
// code.
bool EntrySearch::ReadPaths(Walk& walk, Reading& reading, LooseCode& loose) {
  std::optional<arch::Rule> joined;
  for (; left_ > 0 && walk.Next(); --left_) {
    --budget_;
    const State& state = walk.state();
    const arch::Instruction& instruction = walk.instruction();
    const Callee callee = callees_.Of(walk);
    if (!IsPossible(walk, callee, reading) || !loose.Admits(walk)) {
      if (state.calls == 0) return false;
      loose.EndBefore(walk.address());
      walk.EndPath();
      continue;
    }
    walk.Pass(callee);
    const uint64_t next = walk.address() + instruction.size;
    // What follows is then a piece by itself, which may be another function.
    if (loose.is_reading() && instruction.is_call() && next != pc_ &&
        instructions_.At(next).flow == arch::Flow::kPadding) {
      walk.EndPath();
    }
    reading.passes_best |= walk.address() == best_start_ && state.calls == 0;
    if (reading.rule) continue;
    if (instruction.flow == arch::Flow::kReturn && state.has_moved_sp &&
        walk.address() > reading.start && !loose.is_reading()) {
      reading.first_return = std::min(reading.first_return, walk.address());
    }
    if (instruction.is_call() && callee.returns != Callee::Returns::kYes &&
        next < pc_ + (is_exact_ ? 1 : 0)) {
      reading.after_doubt = std::max(reading.after_doubt, next);
    }
    reading.is_typical |= reading.is_on_boundary() ||
                          std::popcount(state.saved & machine_.preserved_registers) > 1 ||
                          (state.saved >> machine_.return_column & 1) != 0;
    if (reading.anchor != pc_ && !walk.HasVisited(reading.anchor)) continue;
    if (is_exact_ ? walk.address() == pc_ : instruction.is_call() && next == pc_) {
      reading.rule = RuleAt(walk);
      reading.frame_pointer_height =
          state.registers[machine_.fp].Above(state.registers[machine_.sp]);
      reading.has_frame = state.has_moved_sp;
      if (state.calls == 0) reading.after_doubt = 0;
      left_ = kCheckedBeyond;
    } else if (!joined && state.registers[machine_.sp] != Value::Initial(machine_.sp) &&
               same_frame_.contains(walk.address()) && !loose.is_reading()) {
      joined = RuleAt(walk).value_or(arch::Rule());
    }
  }
  if (!reading.rule && joined && joined->kind != arch::RuleKind::kNoUnwindInfo) {
    reading.rule = std::move(joined);
    reading.has_frame = true;
  }
  return true;
}

// A piece of loose code counts as the function's only if it, or one after it, can be no function.
EntrySearch::Reading EntrySearch::ReadFrom(uint64_t start, uint64_t anchor) {
  Reading reading{.start = start, .anchor = anchor};
  Walk walk(instructions_, start, kEntryBudget);
  LooseCode loose(instructions_, start);
  left_ = budget_;
  if (!ReadPaths(walk, reading, loose)) return {};
  if (reading.rule) return reading;
  Reading known = reading;
  while (left_ > 0 && loose.ResumeAtNextPiece(walk, reading.rule ? UINT64_MAX : anchor)) {
    // A later piece shows that the calls on the way to the address have returned.
    if (reading.rule && loose.has_dispatch()) reading.after_doubt = 0;
    if (!ReadPaths(walk, reading, loose)) break;
    if (!reading.rule || !loose.uses_frame() || !callees_.CannotStartFunction(loose.piece())) {
      continue;
    }
    known = reading;
    known.is_landing_pad = !loose.has_dispatch();
    if (known.after_doubt == 0 || known.is_landing_pad) break;
  }
  return known;
}

}  // namespace unwindfs::analysis
