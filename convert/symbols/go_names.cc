#include "convert/symbols/go_names.h"

#include <optional>
#include <vector>

namespace unwindfs::symbols {

profile::AddressNames GoNamesAt(const binary::GoTable& table, ElfAddr address) {
  const std::optional<binary::GoTable::Function> function = table.FunctionAt(address);
  // Each function is taken to reach the next, over whatever a linker has put between them.
  if (!function || !table.FrameSizeAt(*function, address)) return {};
  std::vector<binary::GoTable::Frame> frames = table.FramesAt(*function, address);
  profile::AddressNames names{
      .symbol = {.name = function->name, .start = Raw(function->start), .size = function->size},
      .source = {.file = frames.back().file,
                 .line = frames.back().line,
                 .start_line = frames.back().start_line}};
  frames.pop_back();
  names.inlined.reserve(frames.size());
  for (const binary::GoTable::Frame& frame : frames) {
    names.inlined.push_back(
        {.function = frame.function,
         .source = {.file = frame.file, .line = frame.line, .start_line = frame.start_line}});
  }
  return names;
}

}  // namespace unwindfs::symbols
