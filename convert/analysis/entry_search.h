// Finds a rule by reading from the start of a function, for code from which no path leads to a
// return: a function that never returns, or the way to a jump through a pointer. No symbol is used.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>

#include "convert/analysis/callees.h"
#include "convert/analysis/instructions.h"
#include "convert/arch/rule.h"

namespace unwindfs::analysis {

// `same_frame` has the addresses that `pc` leads to with the stack pointer as it was. One of those
// stands in for a case of a switch, to which only a table leads.
std::optional<arch::Rule> RuleFromFunctionStart(Instructions& instructions, Callees& callees,
                                                uint64_t pc, bool is_exact,
                                                const absl::flat_hash_set<uint64_t>& same_frame);

}  // namespace unwindfs::analysis
