#include "convert/cfi/jit_sources.h"

#include <iterator>
#include <string>

#include "convert/arch/machine.h"
#include "convert/base/clock.h"
#include "convert/binary/host.h"
#include "convert/binary/jit_map.h"

namespace unwindfs::cfi {

JitSources::JitSources(const process::JitProcess& process, const binary::BinarySearch& search,
                       binary::RecordingFacts facts, uint64_t sample_time_ns,
                       const JitSources* earlier) {
  const uint64_t now_ns = MonotonicClockNs();
  const uint64_t cpu_before_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
  history_ = binary::JitHistory(process.dumps, process.pid, search, facts);
  facts.jit_processes[process.pid].started_ns = process.started_ns;
  ReadMaps(process.pid, search, facts);
  // Reading them again takes at most a twentieth of a CPU. A wait for one must not count, or on a
  // busy machine new functions would stay unknown for twenty times that wait.
  const uint64_t took_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
  const bool may_grow = facts.is_pipe && sample_time_ns <= now_ns && !empty();
  covered_ns_ = may_grow ? now_ns + 20 * took_ns : UINT64_MAX;
  if (earlier != nullptr && empty() && !earlier->empty()) {  // They have been deleted since.
    *this = *earlier;
    covered_ns_ = UINT64_MAX;
  }
}

void JitSources::ReadMaps(uint32_t pid, const binary::BinarySearch& search,
                          const binary::RecordingFacts& facts) {
  const arch::Machine* machine =
      arch::MachineNamed(facts.arch.empty() ? binary::Host::Current().arch : facts.arch);
  const bool needs_bounds = machine != nullptr && machine->has_link_register();
  if (const std::optional<std::string> map = binary::ReadJitMap(pid, search, facts)) {
    AddLines(*map, needs_bounds);
    return;
  }
  // Those of other processes do no harm: each process has its trampolines at a random place.
  for (const std::string& path : binary::UnclaimedJitMapPaths(search, facts)) {
    AddLines(binary::ReadSuppliedJitMap(path).value_or(""), needs_bounds);
  }
}

void JitSources::AddLines(std::string_view map, bool needs_bounds) {
  constexpr std::string_view kPrefix = "py::";
  if (!needs_bounds && map.find(kPrefix) == std::string_view::npos) return;
  binary::ForEachJitMapLine(map, [&](const binary::JitMapLine& line) {
    // The last line for an address wins.
    auto covered = listed_.lower_bound(line.start);
    while (covered != listed_.end() && covered->first - line.start < line.size) {
      covered = listed_.erase(covered);
    }
    const bool is_trampoline = line.name.starts_with(kPrefix);
    if (is_trampoline || needs_bounds)
      listed_[line.start] = {{line.start, line.size}, is_trampoline};
  });
}

const JitSources::Listed* JitSources::ListedAt(uint64_t address) const {
  const auto after = listed_.upper_bound(address);
  if (after == listed_.begin()) return nullptr;
  const Listed& listed = std::prev(after)->second;
  return address - listed.start < listed.size ? &listed : nullptr;
}

std::optional<JitSources::Trampoline> JitSources::TrampolineAt(uint64_t address) const {
  const Listed* listed = ListedAt(address);
  if (listed == nullptr || !listed->is_trampoline) return std::nullopt;
  return Trampoline{listed->start, listed->size};
}

std::optional<uint64_t> JitSources::FunctionAt(uint64_t address, uint64_t time_ns) const {
  const Listed* listed = ListedAt(address);
  std::optional<uint64_t> start = listed != nullptr ? std::optional(listed->start) : std::nullopt;
  for (const binary::LoadedJitCode& load : history_.At(address)) {
    if (load.since_ns <= time_ns) start = load.code->start;
  }
  return start;
}

}  // namespace unwindfs::cfi
