#include "convert/cfi/jit_sources.h"

#include <string>

#include "convert/base/clock.h"
#include "convert/binary/jit_map.h"

namespace unwindfs::cfi {

JitSources::JitSources(const process::JitProcess& process, const binary::BinarySearch& search,
                       binary::RecordingFacts facts, uint64_t sample_time_ns,
                       const JitSources* earlier)
    : covered_ns_(MonotonicClockNs()), history_(process.dumps, process.pid, search, facts) {
  facts.jit_processes[process.pid].started_ns = process.started_ns;
  ReadMaps(process.pid, search, facts);
  // Reading them again takes at most a twentieth of the time.
  const uint64_t now_ns = MonotonicClockNs();
  const bool may_grow = facts.is_pipe && sample_time_ns <= now_ns && !empty();
  covered_ns_ = may_grow ? now_ns + 20 * (now_ns - covered_ns_) : UINT64_MAX;
  if (earlier != nullptr && empty() && !earlier->empty()) {  // They have been deleted since.
    *this = *earlier;
    covered_ns_ = UINT64_MAX;
  }
}

void JitSources::ReadMaps(uint32_t pid, const binary::BinarySearch& search,
                          const binary::RecordingFacts& facts) {
  if (const std::optional<std::string> map = binary::ReadJitMap(pid, search, facts)) {
    AddTrampolines(*map);
    return;
  }
  // Those of other processes do no harm: each process has its trampolines at a random place.
  for (const std::string& path : binary::UnclaimedJitMapPaths(search, facts)) {
    AddTrampolines(binary::ReadSuppliedJitMap(path).value_or(""));
  }
}

void JitSources::AddTrampolines(std::string_view map) {
  constexpr std::string_view kPrefix = "py::";
  if (map.find(kPrefix) == std::string_view::npos) return;
  binary::ForEachJitMapLine(map, [&](const binary::JitMapLine& line) {
    if (line.name.starts_with(kPrefix)) {
      trampolines_[line.start] = line.size;
    } else {
      trampolines_.erase(line.start);
    }
  });
}

std::optional<JitSources::Trampoline> JitSources::TrampolineAt(uint64_t address) const {
  auto found = trampolines_.upper_bound(address);
  if (found == trampolines_.begin()) return std::nullopt;
  const auto [start, size] = *--found;
  return address - start < size ? std::optional(Trampoline{start, size}) : std::nullopt;
}

}  // namespace unwindfs::cfi
