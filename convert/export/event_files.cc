#include "convert/export/event_files.h"

#include <algorithm>
#include <set>
#include <string>

#include "convert/export/packed_tree.h"

namespace unwindfs::exports {
namespace {

// An event can have any name, and two can have the same.
std::string EventDirectory(std::string name, size_t event, std::set<std::string>& taken) {
  constexpr size_t kLongestName = 200;
  std::ranges::replace(name, '/', '_');
  size_t end = std::min(name.size(), kLongestName);
  while (end < name.size() && (name[end] & 0xc0) == 0x80) --end;
  name.resize(end);
  while (!taken.insert(name).second) name += fmt::format("#{}", event + 1);
  return name;
}

Result<> WriteEventFile(const ExportInput& input, decltype(PrintFolded)& print, TextOutput out) {
  TRY(print(input, out));
  return out.Flush();
}

}  // namespace

Result<> WriteFolded(const ExportInput& input, int fd) {
  return WriteEventFile(input, PrintFolded, TextOutput(fd));
}

Result<> WriteFlamegraph(const ExportInput& input, int fd) {
  return WriteEventFile(input, PrintFlamegraph, TextOutput(fd));
}

Result<> WriteEvents(const ExportInput& input, TreeSink& tree) {
  const auto append = [&tree](Bytes bytes) { return tree.Append(bytes); };
  std::set<std::string> taken = {".", ".."};
  ExportInput one = input;
  for (one.event = 0; one.event < input.profile.events.size(); ++one.event) {
    const profile::EventTotals& event = input.profile.events[one.event];
    if (event.is_empty_dummy()) continue;
    const std::string directory = EventDirectory(event.name, one.event, taken);
    tree.BeginFile(directory + "/flamegraph.svg");
    TRY(WriteEventFile(one, PrintFlamegraph, TextOutput(append)));
    tree.BeginFile(directory + "/stacks.folded");
    TRY(WriteEventFile(one, PrintFolded, TextOutput(append)));
  }
  return {};
}

}  // namespace unwindfs::exports
