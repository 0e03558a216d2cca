// Sends the log to stderr, so that stdout carries only what was asked for.
#pragma once

#include "convert/base/log.h"

namespace unwindfs::cli {

// Lines read "unwindfs: warning: text". When stderr is the journal they carry its priorities.
void SetUpLogging(LogLevel level);

}  // namespace unwindfs::cli
