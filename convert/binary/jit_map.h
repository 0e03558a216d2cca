// Finds the file in which a runtime names its compiled code: /tmp/perf-PID.map. Only its name ties
// it to a process, anyone may write in /tmp, and pids are used again. So a map is taken only if its
// owner and its times fit the process. One that the user has put under symfs is taken as it is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/binary/host.h"
#include "convert/binary/search.h"

namespace unwindfs::binary {

// The text of the map. It is looked for under symfs, then inside the process's container under the
// pid that it has there, then in /tmp. The caller has the rights of the recording's owner.
std::optional<std::string> ReadJitMap(uint32_t pid, const BinarySearch& search,
                                      const RecordingFacts& facts,
                                      const Host& host = Host::Current());

// The maps under symfs that are named for none of the recording's processes. A process in a
// container that has exited wrote its own under a pid that nothing records.
std::vector<std::string> UnclaimedJitMapPaths(const BinarySearch& search,
                                              const RecordingFacts& facts);
std::optional<std::string> ReadSuppliedJitMap(const std::string& path);

// "START SIZE name", with the numbers in hexadecimal.
struct JitMapLine {
  uint64_t start = 0;
  uint64_t size = 0;
  std::string_view name;
};
// Skips lines of any other form, and a last one without its newline, which is still being written.
void ForEachJitMapLine(std::string_view map, const std::function<void(const JitMapLine&)>& visit);

}  // namespace unwindfs::binary
