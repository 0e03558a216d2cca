#include "convert/symbols/jit_dump_names.h"

#include <utility>
#include <vector>

#include "convert/binary/jit_history.h"

namespace unwindfs::symbols {
namespace {

binary::JitHistory JitHistoryOf(uint32_t pid, const binary::BinarySearch& search,
                                const binary::RecordingFacts& facts) {
  const auto found = facts.jit_dumps.find(pid);
  if (found == facts.jit_dumps.end()) return {{}, pid, search, facts};
  return {found->second, pid, search, facts};
}

void AddLoadedCode(const binary::LoadedJitCode& load, uint64_t address,
                   profile::ModuleNames& names) {
  const binary::JitDump::Code& code = *load.code;
  profile::AddressNames found{.symbol = {.name = code.name.empty() ? "[jit]" : code.name,
                                         .start = code.start,
                                         .size = code.size}};
  if (const auto line = load.dump->LineAt(code, address))
    found.source = {.file = line->file, .line = line->line};
  names.Add(address, std::move(found), load.since_ns);
}

}  // namespace

void NameFromJitDumps(const JitToName& jit, std::span<const uint64_t> addresses,
                      const binary::BinarySearch& search, const binary::RecordingFacts& facts,
                      profile::ModuleNames& names) {
  const auto life = facts.jit_processes.find(jit.pid);
  const uint64_t started_ns = life != facts.jit_processes.end() ? life->second.started_ns : 0;
  const uint64_t last_ns = facts.last_sample_time_ns != 0 ? facts.last_sample_time_ns : UINT64_MAX;
  const auto add_until = [&](uint32_t pid, uint64_t until_ns) {
    const binary::JitHistory history = JitHistoryOf(pid, search, facts);
    if (history.empty()) return;
    for (const uint64_t address : addresses) {
      const std::vector<binary::LoadedJitCode> loads = history.At(address);
      // Add keeps the first names for a time, and of two loads at one time the later one holds.
      for (auto load = loads.rbegin(); load != loads.rend(); ++load) {
        if (load->since_ns <= until_ns) AddLoadedCode(*load, address, names);
      }
    }
  };
  add_until(jit.pid, last_ns);
  // A child has its parent's code as that was at the fork.
  if (jit.mapper_pid != jit.pid) add_until(jit.mapper_pid, started_ns);
}

}  // namespace unwindfs::symbols
