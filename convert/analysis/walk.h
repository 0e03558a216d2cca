// Follows the paths from one address, those with the fewest calls first, and comes to each
// instruction once. A call is in doubt because it may not return: what follows it can then be
// another function.
//
//   for (Walk walk(instructions, start, budget); walk.Next();) { ... }
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <vector>

#include "convert/analysis/instructions.h"
#include "convert/analysis/symbolic_state.h"

namespace unwindfs::analysis {

// What is known of a function that is called.
struct Callee {
  enum class Returns : uint8_t { kPerhaps, kYes, kNever };

  Returns returns = Returns::kPerhaps;
  uint16_t popped_bytes = 0;
  uint64_t kept_registers = 0;  // Beyond those of the ABI. Compilers rely on it for i386's thunks.
};

class Walk {
 public:
  // It comes to at most `budget` instructions.
  Walk(Instructions& instructions, uint64_t start, int budget);

  // Runs the current instruction, and goes to another. False when none is left.
  bool Next();
  void EndPath() { goes_on_ = false; }
  // Says how the current instruction, a call, comes back. A call that is not known to return ends
  // its path unless the stack is as the ABI wants it at the other such calls.
  void Pass(const Callee& callee) { callee_ = callee; }
  // Takes the current instruction, an indirect jump, to lead to the code after it.
  void FallThrough();
  // For a walk that starts at a return address, before the first Next.
  void StartAfter(const Callee& callee) { Return(callee); }
  // Starts another path, once Next has given false.
  void ResumeAt(uint64_t address, const State& state);

  bool HasVisited(uint64_t address) const { return visited_.contains(address); }
  uint64_t address() const { return path_.address; }
  const arch::Instruction& instruction() const { return instruction_; }
  const State& state() const { return path_.state; }  // Before the instruction.
  Interpreter& interpreter() { return interpreter_; }
  int budget_left() const { return budget_; }

 private:
  struct Path {
    uint64_t address = 0;
    State state;
  };
  struct Queue {
    std::vector<Path> paths;
    size_t taken = 0;
  };

  void Run();
  bool Arrive();
  bool ResumeAtCall();
  bool Return(const Callee& callee);

  Instructions& instructions_;
  Interpreter interpreter_;
  int budget_;
  Path path_;
  arch::Instruction instruction_;
  Callee callee_;
  bool has_begun_ = false;
  bool goes_on_ = true;
  std::vector<Path> branches_;  // The latest is taken first.
  Queue calls_;
  Queue last_calls_;  // Those that padding follows.
  absl::flat_hash_set<uint64_t> visited_;
};

// Whether two values of the stack pointer are, or may be, aligned alike.
bool MayBeAlignedAlike(Value a, Value b);
// For a walk from a function's start: whether it has popped more than it pushed, or has changed a
// register that it must preserve and has not saved.
bool BreaksCallersFrame(const arch::Machine& machine, const State& state);

}  // namespace unwindfs::analysis
