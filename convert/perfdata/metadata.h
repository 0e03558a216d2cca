// Everything in a recording that is not a timed record: its events and header features.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/build_id.h"
#include "convert/base/bytes.h"
#include "convert/perfdata/attr.h"
#include "convert/perfdata/format.h"

namespace unwindfs::perf {

struct Event {
  Attr attr;
  std::vector<uint64_t> ids;
  std::string name;  // Empty when the recording does not say.
};

// How the table of build ids names the vdso of 32-bit tasks, whose mappings say "[vdso]".
inline constexpr std::string_view kCompatVdsoPath = "[vdso32]";

struct BuildIdEntry {
  CpuMode mode = CpuMode::kUser;
  uint32_t pid = kNoPid;  // Of the virtual machine, for a guest's binaries.
  BuildId id;
  std::string path;
};

// The time of day at one instant of the clock that the records use.
struct ClockData {
  uint32_t clockid = 0;
  uint64_t wall_ns = 0;
  uint64_t clock_ns = 0;
};

struct Metadata {
  std::vector<Event> events;
  std::vector<BuildIdEntry> build_ids;
  // HOSTNAME, OSRELEASE, VERSION, ARCH, CPUDESC and CPUID.
  std::map<Feature, std::string> texts;
  std::vector<std::string> cmdline;
  std::optional<ClockData> clock;
  // The writer works out its own of these two.
  std::optional<uint64_t> first_sample_ns;
  std::optional<uint64_t> last_sample_ns;
  Blob tracing_data;  // As recorded: see tracing_data.h.
  // Features that describe the hardware, re-encoded from their parsed fields.
  std::map<Feature, Blob> tables;
  // Features that the recording has, and that were not read.
  std::vector<Feature> unread;
  // Of the bytes that the fields above came from. It is part of a stored Digest.
  uint64_t checksum = 0;

  std::string_view Text(Feature feature) const {
    const auto found = texts.find(feature);
    return found == texts.end() ? std::string_view() : found->second;
  }
};

}  // namespace unwindfs::perf
