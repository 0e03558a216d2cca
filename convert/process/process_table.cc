#include "convert/process/process_table.h"

#include <absl/container/flat_hash_map.h>
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <variant>
#include <vector>

#include "convert/perfdata/limits.h"
#include "convert/process/file_table.h"

namespace unwindfs::process {
namespace {

using Applied = Result<std::optional<Mapping>>;

// Samples of a process's last moments follow its EXIT record, so it is packed only after so many
// others have exited.
constexpr size_t kExitsBeforePacking = 64;

// Gives a changed copy, since others may hold the snapshot.
template <typename Change>
void EditSnapshot(Snapshot& space, const Change& change) {
  auto copy = std::make_shared<AddressSpace>(*space);
  change(*copy);
  space = std::move(copy);
}

// No record says that a process has had its last sample: it may be slow to die, or have a thread
// whose FORK record was lost. So none is forgotten. One that has exited is packed: it keeps only
// what it was forked with, which it shares, and its own edits, which are much smaller than a tree.
class TrackedProcess {
 public:
  explicit TrackedProcess(Snapshot inherited) : base_(inherited), code_(std::move(inherited)) {}

  const Snapshot& Code() {
    if (code_ != nullptr) return code_;
    code_ = base_;
    EditSnapshot(code_, [this](AddressSpace& edited) {
      for (const Mapping& edit : edits_) Replay(edit, edited);
    });
    Rebase();
    return code_;
  }

  // A mapping without a file unmaps its range.
  void Edit(const Mapping& edit) {
    if (edits_.size() > 2 * Code()->size() + 64) Rebase();
    edits_.push_back(edit);
    EditSnapshot(code_, [&edit](AddressSpace& edited) { Replay(edit, edited); });
  }

  void Pack() {
    code_ = nullptr;
    edits_.shrink_to_fit();
  }
  bool is_packed() const { return code_ == nullptr; }

 private:
  static void Replay(const Mapping& edit, AddressSpace& space) {
    edit.file != nullptr ? space.Map(edit) : space.Unmap(edit.start, edit.end);
  }
  void Rebase() {
    base_ = code_;
    edits_.clear();
  }

  Snapshot base_;
  std::vector<Mapping> edits_;
  Snapshot code_;  // The base with the edits, or null while it is packed.
};

}  // namespace

class ProcessTable::State {
 public:
  explicit State(const perf::Metadata& metadata) {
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

  const Snapshot& Code(uint32_t pid) {
    const auto process = processes.find(pid);
    return process != processes.end() ? process->second.Code() : nothing;
  }

  Applied MapInKernel(Mapping mapping) {
    mapping.serial = next_serial++;
    EditSnapshot(kernel, [&](AddressSpace& edited) { edited.Map(mapping); });
    TRY(perf::kMappingLimit.Check(kernel->size()));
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
    return MapInKernel(mapping);
  }

  void Unmap(const perf::Mmap& mmap) {
    const auto process = processes.find(mmap.pid);
    const RuntimeAddr start{mmap.start};
    const RuntimeAddr end = EndOf(mmap.start, mmap.length);
    if (process == processes.end() || !process->second.Code()->Overlaps(start, end)) return;
    // A JIT makes its code writable for a moment, while frames on the stack still return into it.
    const Mapping* replaced = process->second.Code()->Find(start);
    if (replaced != nullptr && end <= replaced->end &&
        replaced->file->kind == FileKind::kAnonymous && KindOf(mmap) == FileKind::kAnonymous) {
      return;
    }
    process->second.Edit({.start = start, .end = end});
  }

  FileTable files;
  absl::flat_hash_map<uint32_t, TrackedProcess> processes;
  std::deque<uint32_t> exited;  // The pids that are still to be packed.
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
  const Mapping mapping{
      .start = RuntimeAddr{mmap.start},
      .end = EndOf(mmap.start, mmap.length),
      .offset = FileOffset{offset},
      .file = file,
      .serial = next_serial++,
      .is_moved = file->kind == FileKind::kFile && (mmap.flags & MAP_ANONYMOUS) != 0};
  TrackedProcess& process = processes.try_emplace(mmap.pid, nothing).first->second;
  process.Edit(mapping);
  TRY(perf::kMappingLimit.Check(process.Code()->size()));
  return mapping;
}

Applied ProcessTable::State::Apply(const perf::Ksymbol& symbol) {
  const RuntimeAddr start{symbol.start};
  const RuntimeAddr end = EndOf(symbol.start, symbol.length);
  if (symbol.unregisters()) {
    EditSnapshot(kernel, [&](AddressSpace& edited) { edited.Unmap(start, end); });
    return std::nullopt;
  }
  return MapInKernel({.start = start, .end = end, .file = TRY(files.Intern(symbol))});
}

Applied ProcessTable::State::Apply(const perf::Comm& comm) {
  if (comm.exec()) processes.erase(comm.pid);
  return std::nullopt;
}

Applied ProcessTable::State::Apply(const perf::Task& task) {
  if (task.StartsProcess()) {
    processes.insert_or_assign(task.pid, TrackedProcess(Code(task.ppid)));
  } else if (task.type == perf::RecordType::kExit && task.tid == task.pid) {
    exited.push_back(task.pid);
    if (exited.size() <= kExitsBeforePacking) return std::nullopt;
    if (const auto oldest = processes.find(exited.front()); oldest != processes.end()) {
      oldest->second.Pack();
    }
    exited.pop_front();
  }
  return std::nullopt;
}

Applied ProcessTable::State::Apply(const perf::BuildIdEntry& entry) {
  if (!files.AddBuildId(entry)) return std::nullopt;
  const auto update = [this](const AddressSpace& space, const auto& map) {
    AddressSpace(space).ForEach([&](Mapping mapping) {
      const MappedFile* file = files.WithBuildId(*mapping.file);
      if (std::exchange(mapping.file, file) != file) map(mapping);
    });
  };
  update(*kernel, [this](const Mapping& mapping) {
    EditSnapshot(kernel, [&](AddressSpace& edited) { edited.Map(mapping); });
  });
  for (auto& entry_of_pid : processes) {
    TrackedProcess& process = entry_of_pid.second;
    if (process.is_packed()) continue;
    update(*process.Code(), [&process](const Mapping& mapping) { process.Edit(mapping); });
  }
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
