
// A directory for each event, with the formats that show one event's stacks.
#include <algorithm>
#include <set>
#include <string>

#include "convert/export/export.h"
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

}  // namespace

Result<> WriteEvents(const ExportInput& input, TreeSink& tree) {
  std::set<std::string> taken = {".", ".."};
  ExportInput one = input;
  for (one.event = 0; one.event < input.profile.events.size(); ++one.event) {
    const profile::EventTotals& event = input.profile.events[one.event];
    if (event.is_empty_dummy()) continue;
    const std::string directory = EventDirectory(event.name, one.event, taken);
    for (const Format* format : {&FormatNamed("flamegraph"), &FormatNamed("folded")}) {
      tree.BeginFile(fmt::format("{}/{}", directory, format->file_name));
      TRY(format->write_file(one, tree.fd()));
    }
  }
  return {};
}

}  // namespace unwindfs::exports
