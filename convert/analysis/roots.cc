#include "convert/analysis/roots.h"

#include <algorithm>
#include <optional>

#include "convert/analysis/walk.h"

namespace unwindfs::analysis {
namespace {

constexpr uint64_t kLongestCloneHalf = 64;  // In bytes, on either side of the system call.

// The address of the first instruction from `address` on that does more than compute.
uint64_t EndOfPlainRun(Instructions& instructions, uint64_t address) {
  const uint64_t limit = address + kLongestCloneHalf;
  while (address < limit && instructions.At(address).is_plain()) {
    address += instructions.At(address).size;
  }
  return address;
}

bool IsClone(Instructions& instructions, uint64_t system_call) {
  const arch::Machine& machine = instructions.machine();
  for (uint64_t back = 0; back < kLongestCloneHalf;) {
    back += machine.instruction_alignment;
    if (EndOfPlainRun(instructions, system_call - back) != system_call) continue;
    Walk walk(instructions, system_call - back, kLongestCloneHalf);
    while (walk.Next() && walk.address() != system_call) {
    }
    const Value number = walk.state().registers[machine.system_calls.number];
    if (number.term == Value::kZero) {
      return std::ranges::count(machine.system_calls.clones, number.offset) > 0;
    }
  }
  return false;
}

// Whether the plain run from `start` ends in a system call. On i386 that may be a call into the
// vdso, with a number where the kernel wants it.
bool EndsInSystemCall(Instructions& instructions, uint64_t start) {
  Walk walk(instructions, start, kLongestCloneHalf);
  while (walk.Next() && walk.instruction().is_plain()) {
  }
  const Value number = walk.state().registers[instructions.machine().system_calls.number];
  return walk.instruction().flow == arch::Flow::kSystemCall ||
         (walk.instruction().flow == arch::Flow::kIndirectCall && number.term == Value::kZero);
}

// The child calls its function through a pointer, and then exits by a system call. A clone that
// goes on in any other way is a fork, whose child has its parent's callers.
AfterClone PlaceAfter(Instructions& instructions, uint64_t system_call, uint64_t address) {
  bool is_reached = false;
  std::optional<uint64_t> childs_call;
  uint64_t childs_end = 0;
  for (Walk walk(instructions, system_call, kLongestCloneHalf); walk.Next();) {
    const arch::Instruction& instruction = walk.instruction();
    is_reached |= walk.address() == address && address != system_call;
    if (!instruction.is_call()) continue;
    walk.EndPath();
    const uint64_t end = EndOfPlainRun(instructions, walk.address() + instruction.size);
    if (instruction.flow == arch::Flow::kIndirectCall &&
        EndsInSystemCall(instructions, walk.address() + instruction.size)) {
      childs_call = walk.address();
      childs_end = end + instructions.At(end).size;
    }
  }
  if (!childs_call) return AfterClone::kNo;
  if (address >= *childs_call && address <= childs_end) return AfterClone::kChild;
  if (!is_reached) return AfterClone::kNo;
  return EndOfPlainRun(instructions, address) == childs_call ? AfterClone::kChild
                                                             : AfterClone::kParentOrChild;
}

}  // namespace

// Only calls that are known to return are passed, since another function may follow any other.
bool RunsFromEntryPoint(Instructions& instructions, Callees& callees, uint64_t entry,
                        uint64_t address) {
  constexpr uint64_t kLongestStart = 256;  // In bytes, and in instructions.
  if (entry == 0 || address - entry >= kLongestStart) return false;
  bool is_reached = false;
  for (Walk walk(instructions, entry, kLongestStart); walk.Next();) {
    const arch::Instruction& instruction = walk.instruction();
    // Some linkers give a library its first function for an entry point.
    if (instruction.flow == arch::Flow::kReturn && walk.address() - entry < kLongestStart)
      return false;
    is_reached |= address - walk.address() < instruction.size;
    if (!instruction.is_call()) continue;
    const Callee callee = callees.Of(walk);
    walk.Pass(callee);
    if (callee.returns != Callee::Returns::kYes) walk.EndPath();
  }
  return is_reached;
}

AfterClone PlaceAfterClone(Instructions& instructions, uint64_t address) {
  const std::string_view opcode = instructions.machine().system_calls.opcode;
  for (uint64_t back = opcode.size(); back <= kLongestCloneHalf; ++back) {
    if (!instructions.code().Has(address - back, opcode) ||
        !IsClone(instructions, address - back)) {
      continue;
    }
    return PlaceAfter(instructions, address - back, address);
  }
  return AfterClone::kNo;
}

}  // namespace unwindfs::analysis
