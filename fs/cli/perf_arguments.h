// The arguments of `perf` are its own options, and then a command line of perf's that names an
// input.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// Puts perf's words into `invocation`, and returns the rest, with the input, as Tokenize takes
// them.
Result<std::vector<std::string>> TakePerfCommandLine(std::span<const std::string> arguments,
                                                     Invocation& invocation);

}  // namespace unwindfs::cli
