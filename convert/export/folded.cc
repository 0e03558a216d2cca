// One line for each distinct stack: "comm;root;...;leaf weight".
#include <algorithm>

#include "convert/export/event_files.h"
#include "convert/profile/named_stacks.h"

namespace unwindfs::exports {

void PrintFolded(const ExportInput& input, TextOutput& out) {
  profile::NamedStacks named =
      profile::NameStacks(input.profile, input.event, profile::FrameKinds::kMerged);
  // The format has no escapes. stackcollapse-perf.pl makes the same exchange.
  for (profile::NamedFrame& frame : named.frames)
    std::replace(frame.name.begin(), frame.name.end(), ';', ':');

  std::string line;
  std::vector<size_t> ends;  // Where in the line each frame's semicolon ends.
  std::span<const uint32_t> previous;
  for (const profile::NamedStack& stack : named.stacks) {
    // The rows are sorted, so most of a line is there from the one before.
    const std::span<const uint32_t> row = named.Row(stack);
    ends.resize(std::mismatch(row.begin(), row.end(), previous.begin(), previous.end()).first -
                row.begin());
    line.resize(ends.empty() ? 0 : ends.back());
    for (const uint32_t frame : row.subspan(ends.size())) {
      ends.push_back(line.append(named.frames[frame].name).append(";").size());
    }
    out.Put({line.data(), line.size() - 1});
    out.Print(" {}\n", stack.weight);
    previous = row;
  }
}

}  // namespace unwindfs::exports
