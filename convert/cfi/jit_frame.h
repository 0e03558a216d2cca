// Rules from the unwind table that a jitdump has for one function.
#pragma once

#include <cstdint>
#include <optional>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/jit_dump.h"

namespace unwindfs::cfi {

// Nothing when there is no table, or it has no usable rule for the address.
std::optional<arch::Rule> JitFrameRule(const binary::JitDump::Code& code, uint64_t address,
                                       const arch::Machine& machine);

}  // namespace unwindfs::cfi
