#include "convert/process/process_table.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <variant>

#include "convert/perfdata/limits.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/process/file_table.h"

namespace unwindfs::process {
namespace {

using Applied = Result<std::optional<Mapping>>;

// Samples of a process's last moments follow its EXIT record, so the latest processes to have
// exited are kept: this many, and more while their mappings number less than the second figure.
constexpr size_t kExitedProcessesKept = 32;
constexpr size_t kExitedMappingsKept = 1 << 16;

// Gives a changed copy, since others may hold the snapshot.
template <typename Change>
void EditSnapshot(Snapshot& space, const Change& change) {
  auto copy = std::make_shared<AddressSpace>(*space);
  change(*copy);
  space = std::move(copy);
}

struct TrackedProcess {
  Snapshot code = std::make_shared<AddressSpace>();
  bool has_main_thread = true;
  absl::flat_hash_set<uint32_t> other_threads;
  uint64_t exit_number = 0;  // 0 while it is alive. Tells it from a later process with its pid.
  // Its code was asked for after its EXIT, so it may have a thread whose FORK record was lost.
  mutable bool is_in_use = false;
};

struct ExitedProcess {
  uint32_t pid = 0;
  uint64_t exit_number = 0;
  size_t mappings = 0;
};

}  // namespace

class ProcessTable::State {
 public:
  explicit State(const perf::Metadata& metadata)
      : keeps_exited(std::ranges::any_of(metadata.events, perf::IsOffCpuEvent)) {
    for (const perf::BuildIdEntry& entry : metadata.build_ids) files.AddBuildId(entry);
  }

  // One for each kind of perf::Sideband.
  Applied Apply(std::monostate /*other*/) { return std::nullopt; }
  Applied Apply(const perf::Mmap& mmap);
  Applied Apply(const perf::Ksymbol& symbol);
  Applied Apply(const perf::Comm& comm);
  Applied Apply(const perf::Task& task);
  // A build id that arrives among the records, as in a pipe.
  Applied Apply(const perf::BuildIdEntry& entry);

  const Snapshot& Code(uint32_t pid) const {
    const auto process = processes.find(pid);
    if (process == processes.end()) return nothing;
    process->second.is_in_use = true;
    return process->second.code;
  }

  Applied Map(Snapshot& space, Mapping mapping) {
    mapping.serial = next_serial++;
    EditSnapshot(space, [&](AddressSpace& edited) { edited.Map(mapping); });
    TRY(perf::kMappingLimit.Check(space->size()));
    return mapping;
  }

  Applied MapKernel(const perf::Mmap& mmap) {
    Mapping mapping{.start = RuntimeAddr{mmap.start},
                    .end = EndOf(mmap.start, mmap.length),
                    .file = TRY(files.Intern(mmap))};
    if (mapping.file->kind == FileKind::kKernel) {
      // Old versions of perf start the kernel's mapping at 0.
      mapping.start = std::max(mapping.start, RuntimeAddr{mmap.pgoff});
      // A symbol that is nowhere near, or hidden by kptr_restrict, says nothing.
      const uint64_t offset = Raw(mapping.start) - mmap.pgoff;
      if (offset <= UINT32_MAX) mapping.offset = FileOffset{offset};
    }
    return Map(kernel, mapping);
  }

  void Unmap(const perf::Mmap& mmap) {
    const auto process = processes.find(mmap.pid);
    const RuntimeAddr start{mmap.start};
    const RuntimeAddr end = EndOf(mmap.start, mmap.length);
    if (process == processes.end() || !process->second.code->Overlaps(start, end)) return;
    // A JIT makes its code writable for a moment, while frames on the stack still return into it.
    const Mapping* replaced = process->second.code->Find(start);
    if (replaced != nullptr && end <= replaced->end &&
        replaced->file->kind == FileKind::kAnonymous && KindOf(mmap) == FileKind::kAnonymous) {
      return;
    }
    EditSnapshot(process->second.code, [&](AddressSpace& edited) { edited.Unmap(start, end); });
  }

  void NoteExit(uint32_t pid, TrackedProcess& process) {
    process.exit_number = ++exits;
    process.is_in_use = false;
    exited.push_back({pid, process.exit_number, std::max<size_t>(1, process.code->size())});
    exited_mappings += exited.back().mappings;
  }

  void ForgetOldestExited() {
    while (exited.size() > kExitedProcessesKept && exited_mappings > kExitedMappingsKept) {
      const ExitedProcess oldest = exited.front();
      exited.pop_front();
      exited_mappings -= oldest.mappings;
      const auto process = processes.find(oldest.pid);
      if (process == processes.end() || process->second.exit_number != oldest.exit_number) continue;
      if (process->second.is_in_use) {
        NoteExit(oldest.pid, process->second);
      } else {
        processes.erase(process);
      }
    }
  }

  FileTable files;
  absl::flat_hash_map<uint32_t, TrackedProcess> processes;
  const bool keeps_exited;  // perf writes its sums of off-CPU time last, for every process.
  std::deque<ExitedProcess> exited;
  size_t exited_mappings = 0;
  uint64_t exits = 0;
  const Snapshot nothing = std::make_shared<AddressSpace>();
  Snapshot kernel = nothing;
  uint32_t next_serial = 0;
};

Applied ProcessTable::State::Apply(const perf::Mmap& mmap) {
  const perf::CpuMode mode = perf::CpuModeOf(mmap.misc);
  if (mode == perf::CpuMode::kGuestKernel || mode == perf::CpuMode::kGuestUser) return std::nullopt;
  if (!mmap.executable()) {
    Unmap(mmap);
    return std::nullopt;
  }
  if (mode == perf::CpuMode::kKernel) return MapKernel(mmap);
  const MappedFile* file = TRY(files.Intern(mmap));
  // For memory without a file, the kernel reports the address again.
  const uint64_t offset = file->kind == FileKind::kVdso ? 0 : mmap.pgoff;
  return Map(processes[mmap.pid].code,
             {.start = RuntimeAddr{mmap.start},
              .end = EndOf(mmap.start, mmap.length),
              .offset = FileOffset{offset},
              .file = file,
              .is_moved = file->kind == FileKind::kFile && (mmap.flags & MAP_ANONYMOUS) != 0});
}

Applied ProcessTable::State::Apply(const perf::Ksymbol& symbol) {
  const RuntimeAddr start{symbol.start};
  const RuntimeAddr end = EndOf(symbol.start, symbol.length);
  if (symbol.unregisters()) {
    EditSnapshot(kernel, [&](AddressSpace& edited) { edited.Unmap(start, end); });
    return std::nullopt;
  }
  return Map(kernel, {.start = start, .end = end, .file = TRY(files.Intern(symbol))});
}

Applied ProcessTable::State::Apply(const perf::Comm& comm) {
  if (comm.exec()) processes.erase(comm.pid);
  return std::nullopt;
}

Applied ProcessTable::State::Apply(const perf::Task& task) {
  if (task.StartsProcess()) {
    Snapshot inherited = Code(task.ppid);
    processes[task.pid] = {.code = std::move(inherited)};
  } else if (task.type == perf::RecordType::kFork) {
    if (task.tid == task.pid) return std::nullopt;
    TrackedProcess& process = processes[task.pid];
    process.other_threads.insert(task.tid);
    process.exit_number = 0;
  } else if (const auto found = processes.find(task.pid); found != processes.end()) {
    TrackedProcess& process = found->second;
    if (task.tid == task.pid) process.has_main_thread = false;
    process.other_threads.erase(task.tid);
    if (process.has_main_thread || !process.other_threads.empty() || keeps_exited) {
      return std::nullopt;
    }
    NoteExit(task.pid, process);
    ForgetOldestExited();
  }
  return std::nullopt;
}

Applied ProcessTable::State::Apply(const perf::BuildIdEntry& entry) {
  if (!files.AddBuildId(entry)) return std::nullopt;
  const auto update = [this](Snapshot& space) {
    const Snapshot before = space;
    before->ForEach([&](Mapping mapping) {
      const MappedFile* file = files.WithBuildId(*mapping.file);
      if (std::exchange(mapping.file, file) == file) return;
      EditSnapshot(space, [&](AddressSpace& edited) { edited.Map(mapping); });
    });
  };
  update(kernel);
  for (auto& [pid, process] : processes) update(process.code);
  return std::nullopt;
}

ProcessTable::ProcessTable(const perf::Metadata& metadata)
    : state_(std::make_unique<State>(metadata)) {}

ProcessTable::~ProcessTable() = default;

Applied ProcessTable::Apply(const perf::Sideband& record) {
  return std::visit([this](const auto& parsed) { return state_->Apply(parsed); }, record);
}

const Snapshot& ProcessTable::Code(uint32_t pid) const { return state_->Code(pid); }

const Snapshot& ProcessTable::Kernel() const { return state_->kernel; }

}  // namespace unwindfs::process
