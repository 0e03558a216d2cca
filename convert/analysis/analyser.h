// Derives rules from a binary's instructions, where it has no CFI. An answer depends only on the
// binary and the question, and its work is bounded. For one thread at a time.
//
// A rule can still be wrong, as when a path runs on past a call that never returns. So whoever
// steps by one must ask MayLeadTo about the frame that it leads to.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/analysis/callees.h"
#include "convert/analysis/instructions.h"
#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/base/address.h"

namespace unwindfs::analysis {

class Analyser {
 public:
  // Borrows the machine and the code. `entry` is the binary's entry point, or 0.
  Analyser(const arch::Machine& machine, const arch::Code& code, ElfAddr entry)
      : instructions_(machine, code), entry_(Raw(entry)) {}

  // `address` is exact, or else a return address minus 1.
  std::optional<arch::Rule> RuleAt(ElfAddr address, bool is_exact);
  // Only by the way from an exact address to a return.
  std::optional<arch::Rule> RuleByReturn(ElfAddr address);
  // By how many bytes the frame pointer is above the stack pointer, if that is a constant.
  std::optional<int64_t> FramePointerHeight(ElfAddr address, bool is_exact);

  // Whether a call ends just before `return_address` that can have led to the frame at `address`.
  // Without an address, that frame is in another file.
  bool MayLeadTo(ElfAddr return_address, std::optional<ElfAddr> address);

 private:
  // What becomes of a path at an indirect jump that follows no epilogue and has no table in sight.
  enum class AtJump : uint8_t { kEnd, kFallThrough };

  std::optional<arch::Rule> WalkToReturn(uint64_t pc, bool is_exact, AtJump at_jump);
  std::optional<arch::Rule> RuleWithoutReturn(uint64_t pc, bool is_exact);

  Instructions instructions_;
  Callees callees_{instructions_};
  const uint64_t entry_;
  std::vector<uint64_t>
      same_frame_;                 // Where the last walk had the stack pointer that it began with.
  bool has_met_jump_ = false;      // Whether it came to such a jump.
  bool has_undone_frame_ = false;  // Whether it restored a register that was saved before it began.
};

}  // namespace unwindfs::analysis
