// The text of --help.
#pragma once

#include <string>

#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// For Command::kMount, which has no name of its own, it covers every command and option.
std::string HelpText(Command command);

}  // namespace unwindfs::cli
