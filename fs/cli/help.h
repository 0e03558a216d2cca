// The text of --help.
#pragma once

#include <string>

#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// One command's usage and options, or else a screen that lists the commands. Mounting has no
// command word, so its help is asked for by the operand "mount", or by SOURCE and MOUNTPOINT.
std::string HelpText(const Invocation& invocation);

}  // namespace unwindfs::cli
