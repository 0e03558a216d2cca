// What the commands that read profiles may be asked, beyond what each option's own value shows.
#pragma once

#include <string>

#include "convert/base/result.h"
#include "convert/export/formats.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

// Chooses the format if none was named. An error is one of usage.
Result<> CompleteQuery(Invocation& invocation);

profile::Selection BaseSelection(const Invocation& invocation);
// Whether it compares one period of its inputs with another.
bool IsBaseTheInputs(const Invocation& invocation);

// Their names, with commas.
std::string FormatsWith(bool exports::Format::*trait);

}  // namespace unwindfs::cli
