// The code that nothing has called: a program's first instructions, and a new thread's.
#pragma once

#include <cstdint>

#include "convert/analysis/callees.h"
#include "convert/analysis/instructions.h"

namespace unwindfs::analysis {

// `address` is exact, or a return address minus 1.
bool RunsFromEntryPoint(Instructions& instructions, Callees& callees, uint64_t entry,
                        uint64_t address);

enum class AfterClone : uint8_t {
  kNo,
  kParentOrChild,  // The result of the system call tells which.
  kChild,
};
// Whether the address follows a system call that starts a thread on a stack of its own.
AfterClone PlaceAfterClone(Instructions& instructions, uint64_t address);

}  // namespace unwindfs::analysis
