// The parts of a function to which no path from its start leads: the targets of a computed goto or
// of a table that was not found, and the landing pads of exceptions. They lie among or just after
// its other parts, and begin with the frame that it has at that jump, or at its calls.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/analysis/instructions.h"
#include "convert/analysis/symbolic_state.h"
#include "convert/analysis/walk.h"

namespace unwindfs::analysis {

// Accompanies one walk from a function's start.
class LooseCode {
 public:
  LooseCode(Instructions& instructions, uint64_t start)
      : instructions_(instructions),
        machine_(instructions.machine()),
        start_(start),
        piece_(start) {}

  // To be shown each instruction. False if it is in a piece, and does not fit the frame.
  bool Admits(const Walk& walk);
  // Says that the instruction is another function's.
  void EndBefore(uint64_t address);
  // Has the walk, which has come to its end, go on at the next piece. False if none starts by
  // `last`.
  bool ResumeAtNextPiece(Walk& walk, uint64_t last);

  bool is_reading() const { return piece_ != start_; }
  uint64_t piece() const { return piece_; }
  bool has_dispatch() const { return has_dispatch_; }
  // Whether the piece has made a call or such a jump, as a loop in assembly need not.
  bool uses_frame() const { return uses_frame_; }

 private:
  Instructions& instructions_;
  const arch::Machine& machine_;
  const uint64_t start_;
  uint64_t end_ = UINT64_MAX;
  uint64_t piece_;
  std::optional<uint64_t> prologue_;  // Where the walk first had a frame.
  std::optional<State> frame_;
  bool has_dispatch_ = false;
  bool uses_frame_ = false;
};

}  // namespace unwindfs::analysis
