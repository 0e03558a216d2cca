// Finds a rule by reading from the start of a function, for code from which no path leads to a
// return: a function that never returns, or the way to a jump through a pointer. No symbol is used.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/analysis/callees.h"
#include "convert/analysis/instructions.h"
#include "convert/analysis/loose_code.h"
#include "convert/analysis/walk.h"
#include "convert/arch/rule.h"

namespace unwindfs::analysis {

class EntrySearch {
 public:
  // `same_frame` has the addresses that `pc` leads to with the stack pointer as it was. One of
  // those stands in for a case of a switch, to which only a table leads.
  EntrySearch(Instructions& instructions, Callees& callees, uint64_t pc, bool is_exact,
              std::span<const uint64_t> same_frame);

  // Only from a start that is shown to be one, by a path that makes a frame and undoes it.
  std::optional<arch::Rule> FromNearbyWholeFunction();
  // `may_be_thunk` if the code leads to a jump through a pointer, and so may have no frame at all.
  // `otherwise` is preferred to a start that has no frame to show.
  std::optional<arch::Rule> FromLikeliestStart(bool may_be_thunk,
                                               std::optional<arch::Rule> otherwise);
  // By how many bytes the frame pointer is above the stack pointer, if that is a constant.
  std::optional<int64_t> FramePointerHeight();

 private:
  // What comes of taking one address for the start of the function.
  struct Reading {
    uint64_t start = 0;
    uint64_t anchor = 0;  // The address, or a jump on the way to it.
    std::optional<arch::Rule> rule;
    std::optional<int64_t> frame_pointer_height;
    bool has_frame = false;  // Or has had one.
    bool is_aligned = true;  // At each of its calls.
    bool is_whole = false;
    bool is_typical = false;  // It starts on a boundary, or saves several registers.
    bool passes_best = false;
    bool is_landing_pad = false;
    uint64_t first_return = UINT64_MAX;  // The lowest above the start that undoes a frame.
    uint64_t after_doubt = 0;  // What follows the last call on the way that may never return.

    bool is_on_boundary() const { return start % 16 == 0; }

    // How unlikely it is to come from a chance reading of the middle of a function.
    enum Strength : uint8_t { kNone, kWeak, kFair, kStrong };
    Strength strength() const {
      if (!rule) return kNone;
      if (is_whole) return kStrong;
      if (!has_frame || !is_aligned) return kWeak;
      return is_typical ? kStrong : kFair;
    }
  };

  Reading Best(uint64_t anchor, uint64_t farthest);
  Reading ReadFrom(uint64_t start, uint64_t anchor);
  std::vector<uint64_t> FarJumpsHere() const;
  bool ReadPaths(Walk& walk, Reading& reading, LooseCode& loose);
  std::optional<arch::Rule> Undisputed(Reading reading);
  bool MayStartFunction(uint64_t address);
  bool IsPossible(Walk& walk, const Callee& callee, Reading& reading) const;
  std::optional<arch::Rule> RuleAt(Walk& walk) const;

  Instructions& instructions_;
  const arch::Machine& machine_;
  Callees& callees_;
  const uint64_t pc_;
  const bool is_exact_;
  const absl::flat_hash_set<uint64_t> same_frame_;
  uint64_t best_start_ = 0;
  int budget_ = 0;
  int left_ = 0;  // Of that, for the start that is being read.
};

}  // namespace unwindfs::analysis
