// Turns arguments into an Invocation, with every default filled in.
#pragma once

#include <span>
#include <string>

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// `arguments` excludes the program's name. Every error is one of usage.
Result<Invocation> ParseArguments(std::span<const std::string> arguments);

}  // namespace unwindfs::cli
