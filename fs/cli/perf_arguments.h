// The two commands that pass some of their arguments on to perf.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// The arguments of `perf` are its own options, and then a command line of perf's with an input.
// Puts perf's words into `invocation`, and returns the rest, with the input, as Tokenize takes
// them.
Result<std::vector<std::string>> TakePerfCommandLine(std::span<const std::string> arguments,
                                                     Invocation& invocation);

// The arguments of `record` are its own options, perf's, and a command with options of its own.
// Puts perf's options into `invocation`, and returns the rest as Tokenize takes them. As with perf,
// the command starts after "--" or at the first word that is no option.
Result<std::vector<std::string>> TakePerfArguments(std::span<const std::string> arguments,
                                                   Invocation& invocation);

// Fills in the default output, and refuses what cannot work.
Result<> CompleteRecord(Invocation& invocation);

}  // namespace unwindfs::cli
