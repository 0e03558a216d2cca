// The arguments of `record` are its own options, perf's, and a command with options of its own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// Puts perf's options into `invocation`, and returns the rest as Tokenize takes them. As with perf,
// the command starts after "--" or at the first word that is no option.
Result<std::vector<std::string>> TakePerfArguments(std::span<const std::string> arguments,
                                                   Invocation& invocation);

// Fills in the default output, and refuses what cannot work.
Result<> CompleteRecord(Invocation& invocation);

}  // namespace unwindfs::cli
