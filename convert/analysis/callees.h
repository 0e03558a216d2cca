// What the functions that a binary calls directly do with the flow of control. Each answer takes
// bounded work, is kept, and does not depend on the order of the questions. For one thread.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "convert/analysis/instructions.h"
#include "convert/analysis/walk.h"

namespace unwindfs::analysis {

class Callees {
 public:
  explicit Callees(Instructions& instructions) : instructions_(instructions) {}

  // Of the walk's instruction, if that is a call.
  Callee Of(const Walk& walk);
  // Of the call that returns to the address.
  Callee Before(uint64_t return_address);

  // Whether the code there soon does what the ABI lets no function do before it has a frame.
  bool CannotStartFunction(uint64_t address);

  // Whether a call ends just before `return_address` that can have led to the frame at `address`,
  // tail calls included. Without an address, that frame is in another file.
  bool MayLeadTo(uint64_t return_address, std::optional<uint64_t> address);

 private:
  // The code that runs in the frame of one call.
  struct Reach {
    bool is_anywhere = false;  // It jumps through a pointer, or is too large to follow.
    std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Ascending, and apart.
  };

  Callee TargetOf(const arch::Instruction& call);
  Callee Examine(uint64_t function);
  Callee Returning(Callee callee, uint64_t return_address);
  bool ShowsStructWasReturned(uint64_t return_address);
  bool MayEndFunction(uint64_t return_address, uint64_t function);
  Reach ReachOf(uint64_t function);
  // The target of a direct call that ends at the address, if that is code.
  std::optional<uint64_t> TargetBefore(uint64_t return_address);

  Instructions& instructions_;
  absl::flat_hash_map<uint64_t, Callee> callees_;
  absl::flat_hash_map<uint64_t, Reach> reaches_;
  absl::flat_hash_map<uint64_t, bool> follows_struct_;
};

}  // namespace unwindfs::analysis
