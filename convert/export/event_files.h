// The formats that show one event's stacks. They go to a file, or to the tree of all events.
#pragma once

#include "convert/export/export.h"
#include "convert/export/output.h"

namespace unwindfs::exports {

Result<> PrintFolded(const ExportInput& input, TextOutput& out);
Result<> PrintFlamegraph(const ExportInput& input, TextOutput& out);

}  // namespace unwindfs::exports
