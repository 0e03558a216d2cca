// Turns the state of a walk into a rule.
#pragma once

#include <optional>

#include "convert/analysis/symbolic_state.h"
#include "convert/arch/rule.h"

namespace unwindfs::analysis {

// The rule for where a walk began, when `state` is about to return or to make a tail call. Nothing
// if that cannot be the end of the same function.
std::optional<arch::Rule> RuleFromExit(Interpreter& interpreter, const State& state);

// The rule for where `state` is, when its walk began at the function's entry.
std::optional<arch::Rule> RuleFromEntry(const Interpreter& interpreter, const State& state);

}  // namespace unwindfs::analysis
