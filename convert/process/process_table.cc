#include "convert/process/process_table.h"

#include <absl/container/flat_hash_map.h>

#include <utility>
#include <variant>

#include "convert/perfdata/limits.h"
#include "convert/process/file_table.h"

namespace unwindfs::process {
namespace {

using Applied = Result<std::optional<Mapping>>;

// An address space that is copied when it has to change after someone has taken a snapshot.
class SharedSpace {
 public:
  const Snapshot& Share() const {
    own_ = nullptr;
    return space_;
  }
  const AddressSpace& Peek() const { return *space_; }
  AddressSpace& Edit() {
    if (own_ == nullptr) {
      auto copy = std::make_shared<AddressSpace>(*space_);
      own_ = copy.get();
      space_ = std::move(copy);
    }
    return *own_;
  }
  void Reset(Snapshot space) {
    space_ = std::move(space);
    own_ = nullptr;
  }

 private:
  Snapshot space_ = std::make_shared<AddressSpace>();
  mutable AddressSpace* own_ = nullptr;  // Null once shared.
};

}  // namespace

class ProcessTable::State {
 public:
  explicit State(std::span<const perf::BuildIdEntry> build_ids) {
    for (const perf::BuildIdEntry& entry : build_ids) files.AddBuildId(entry);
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
    return process == processes.end() ? nothing : process->second.Share();
  }

  Applied Map(SharedSpace& space, Mapping mapping) {
    mapping.serial = next_serial++;
    space.Edit().Map(mapping);
    TRY(perf::kMappingLimit.Check(space.Peek().mappings().size()));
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
    if (process == processes.end() || !process->second.Peek().Overlaps(start, end)) return;
    // A JIT makes its code writable for a moment, while frames on the stack still return into it.
    const Mapping* replaced = process->second.Peek().Find(start);
    if (replaced != nullptr && end <= replaced->end &&
        replaced->file->kind == FileKind::kAnonymous && KindOf(mmap) == FileKind::kAnonymous) {
      return;
    }
    process->second.Edit().Unmap(start, end);
  }

  FileTable files;
  // A process stays after its EXIT, because samples of its last moments follow that record.
  absl::flat_hash_map<uint32_t, SharedSpace> processes;
  SharedSpace kernel;
  const Snapshot nothing = std::make_shared<AddressSpace>();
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
  return Map(processes[mmap.pid], {.start = RuntimeAddr{mmap.start},
                                   .end = EndOf(mmap.start, mmap.length),
                                   .offset = FileOffset{offset},
                                   .file = file});
}

Applied ProcessTable::State::Apply(const perf::Ksymbol& symbol) {
  const RuntimeAddr start{symbol.start};
  const RuntimeAddr end = EndOf(symbol.start, symbol.length);
  if (symbol.unregisters()) {
    kernel.Edit().Unmap(start, end);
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
    processes[task.pid].Reset(std::move(inherited));
  }
  return std::nullopt;
}

Applied ProcessTable::State::Apply(const perf::BuildIdEntry& entry) {
  if (!files.AddBuildId(entry)) return std::nullopt;
  const auto update = [this](SharedSpace& space) {
    for (size_t i = 0; i < space.Peek().mappings().size(); ++i) {
      Mapping mapping = space.Peek().mappings()[i];
      const MappedFile* file = files.WithBuildId(*mapping.file);
      if (std::exchange(mapping.file, file) != file) space.Edit().Map(mapping);
    }
  };
  update(kernel);
  for (auto& [pid, space] : processes) update(space);
  return std::nullopt;
}

ProcessTable::ProcessTable(std::span<const perf::BuildIdEntry> build_ids)
    : state_(std::make_unique<State>(build_ids)) {}

ProcessTable::~ProcessTable() = default;

Applied ProcessTable::Apply(const perf::Sideband& record) {
  return std::visit([this](const auto& parsed) { return state_->Apply(parsed); }, record);
}

const Snapshot& ProcessTable::Code(uint32_t pid) const { return state_->Code(pid); }

const Snapshot& ProcessTable::Kernel() const { return state_->kernel.Share(); }

}  // namespace unwindfs::process
