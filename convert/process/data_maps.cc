#include "convert/process/data_maps.h"

#include <utility>

#include "convert/perfdata/limits.h"
#include "convert/process/address_space.h"

namespace unwindfs::process {

Result<> DataMaps::Apply(const perf::Sideband& record) {
  if (const auto* mmap = std::get_if<perf::Mmap>(&record)) return Map(*mmap);
  if (const auto* comm = std::get_if<perf::Comm>(&record); comm && comm->exec()) Exec(comm->pid);
  if (const auto* task = std::get_if<perf::Task>(&record)) ForkOrExit(*task);
  return {};
}

Result<> DataMaps::Map(const perf::Mmap& mmap) {
  const uint64_t end = Raw(EndOf(mmap.start, mmap.length));
  if (perf::CpuModeOf(mmap.misc) == perf::CpuMode::kKernel || end == mmap.start) return {};
  constexpr size_t kMostWaiting = 128;
  Process& process = processes_[mmap.pid];
  process.exit_number = 0;
  process.waiting.push_back({.start = mmap.start, .end = end});
  if (!mmap.executable()) {
    auto path = paths_.find(mmap.path);
    if (path == paths_.end()) path = paths_.emplace(mmap.path).first;
    auto kept = std::make_shared<perf::Mmap>(mmap);
    kept->path = *path;
    process.waiting.back().mmap = std::move(kept);
    TRY(perf::kMappedFileLimit.Check(paths_.size()));
  }
  if (process.waiting.size() == kMostWaiting) process.CurrentPieces();
  return perf::kMappingLimit.Check(process.pieces.size());
}

RangeMap<DataMaps::Piece>& DataMaps::Process::CurrentPieces() {
  for (const Piece& piece : std::exchange(waiting, {})) {
    if (piece.mmap) {
      pieces.Map(piece);
    } else {
      pieces.Unmap(piece.start, piece.end);
    }
  }
  return pieces;
}

void DataMaps::Exec(uint32_t pid) {
  if (const auto process = processes_.find(pid); process != processes_.end()) {
    process->second.pieces = {};
    process->second.waiting.clear();
  }
}

void DataMaps::ForkOrExit(const perf::Task& task) {
  if (task.StartsProcess()) {
    const auto parent = processes_.find(task.ppid);
    Process child;
    if (parent != processes_.end()) child.pieces = parent->second.CurrentPieces();
    processes_[task.pid] = std::move(child);
  } else if (task.type == perf::RecordType::kFork) {
    if (task.pid == task.tid) return;
    Process& process = processes_[task.pid];
    ++process.threads;
    process.exit_number = 0;
  } else if (const auto process = processes_.find(task.pid); process != processes_.end()) {
    if (--process->second.threads <= 0) NoteExit(task.pid, process->second);
  }
}

// A process may be slow to die, or have a thread whose FORK record was lost. Its mappings are too
// large to keep for all, so it goes after so many other exits, unless it has used its memory since.
void DataMaps::NoteExit(uint32_t pid, Process& process) {
  constexpr size_t kExitsKept = 1024;
  process.exit_number = ++exits_;
  exited_.emplace_back(pid, exits_);
  if (exited_.size() <= kExitsKept) return;
  const auto oldest = processes_.find(exited_.front().first);
  if (oldest != processes_.end() && oldest->second.exit_number == exited_.front().second) {
    processes_.erase(oldest);
  }
  exited_.pop_front();
}

std::optional<perf::Mmap> DataMaps::TakeIfUnshown(uint32_t pid, uint64_t address) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return std::nullopt;
  const Piece* found = process->second.CurrentPieces().Find(address);
  if (found == nullptr) return std::nullopt;
  process->second.exit_number = 0;
  if (found->is_shown) return std::nullopt;
  Piece piece = *found;
  piece.is_shown = true;
  process->second.pieces.Map(piece);
  perf::Mmap mmap = *piece.mmap;
  mmap.pgoff += piece.start - mmap.start;
  mmap.start = piece.start;
  mmap.length = piece.end - piece.start;
  return mmap;
}

}  // namespace unwindfs::process
