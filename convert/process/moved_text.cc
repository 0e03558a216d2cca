#include "convert/process/moved_text.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <variant>

#include "convert/process/file_table.h"

namespace unwindfs::process {
namespace {

constexpr uint64_t kHugePageBytes = 2 << 20;
constexpr size_t kMostMovedLibraries = 256;

// libhugetlbfs takes its pages from a file of hugetlbfs, which it unlinks.
bool HasNoBinary(const perf::Mmap& mmap) {
  return KindOf(mmap) == FileKind::kAnonymous ||
         mmap.path.find("/libhugetlbfs.tmp.") != std::string_view::npos;
}

}  // namespace

std::optional<perf::Mmap> MovedText::Apply(const perf::Sideband& record,
                                           const ProcessTable& processes) {
  if (const auto* comm = std::get_if<perf::Comm>(&record); comm != nullptr && comm->exec())
    processes_.erase(comm->pid);
  if (const auto* task = std::get_if<perf::Task>(&record)) {
    if (task->StartsProcess()) {
      const auto parent = processes_.find(task->ppid);
      Process child = parent != processes_.end() ? parent->second : Process();
      processes_[task->pid] = std::move(child);
    } else if (task->type == perf::RecordType::kExit && task->tid == task->pid) {
      processes_.erase(task->pid);
    }
  }
  const auto* mmap = std::get_if<perf::Mmap>(&record);
  if (mmap == nullptr || perf::CpuModeOf(mmap->misc) != perf::CpuMode::kUser) return std::nullopt;

  Process& process = processes_[mmap->pid];
  NoteCodeEnds(*mmap, process);
  std::optional<Piece> moved =
      HasNoBinary(*mmap) ? MapAnonymous(*mmap, process, processes) : MapFile(*mmap, process);
  if (!moved) return std::nullopt;
  found_ = std::move(*moved);
  const FileIdentity& file = found_.identity;
  return perf::Mmap{
      .misc = static_cast<uint16_t>(static_cast<uint16_t>(perf::CpuMode::kUser) |
                                    (file.build_id.empty() ? 0 : perf::kMiscMmapBuildId)),
      .pid = mmap->pid,
      .tid = mmap->tid,
      .start = found_.start,
      .length = found_.end - found_.start,
      .pgoff = found_.offset,
      .major = file.major,
      .minor = file.minor,
      .inode = file.inode,
      .generation = file.generation,
      .build_id = file.build_id,
      .prot = PROT_READ | PROT_EXEC,
      .flags = MAP_PRIVATE | MAP_ANONYMOUS,  // See Mapping::is_moved.
      .path = file.path,
      .id = mmap->id};
}

void MovedText::NoteCodeEnds(const perf::Mmap& mmap, Process& process) {
  const uint64_t end = Raw(EndOf(mmap.start, mmap.length));
  const size_t path = std::hash<std::string_view>()(mmap.path);
  for (auto at = process.code_ends.lower_bound(mmap.start);
       at != process.code_ends.end() && at->first < end;) {
    at = at->second == path ? std::next(at) : process.code_ends.erase(at);
  }
  if (mmap.executable() && !HasNoBinary(mmap)) process.code_ends[end] = path;
}

std::optional<MovedText::Piece> MovedText::MapFile(const perf::Mmap& mmap, Process& process) {
  Piece after{.start = mmap.start,
              .end = Raw(EndOf(mmap.start, mmap.length)),
              .offset = mmap.pgoff,
              .identity = {std::string(mmap.path), mmap.build_id, mmap.major, mmap.minor,
                           mmap.inode, mmap.generation},
              .is_code = mmap.executable()};
  const Piece before = std::exchange(process.last_file, after);
  const Range gap = std::exchange(process.last_code, {});
  process.buffer = {};
  if (KindOf(mmap) != FileKind::kFile) return std::nullopt;
  // The kernel maps the program first, and /proc lists it first.
  if (after.is_code && !process.program) process.program = after;
  std::erase_if(process.libraries, [&after](const Piece& library) {
    return library.start < after.end && after.start < library.end;
  });

  if (gap.end != after.start || gap.start == gap.end) return std::nullopt;
  const bool is_between = before.end == gap.start && before.identity == after.identity &&
                          before.offset < after.offset &&
                          (before.is_code || after.is_code || before.base() == after.base());
  const bool starts_file = after.is_code && after.base() == gap.start;
  if (!is_between && !starts_file) return std::nullopt;
  // Some linkers give each segment a base of its own.
  const uint64_t base = is_between && before.is_code ? before.base() : after.base();
  if (base > gap.start) return std::nullopt;
  return Piece{gap.start, gap.end, gap.start - base, std::move(after.identity)};
}

std::optional<MovedText::Piece> MovedText::MapAnonymous(const perf::Mmap& mmap, Process& process,
                                                        const ProcessTable& processes) {
  const Range range{mmap.start, Raw(EndOf(mmap.start, mmap.length))};
  if (!mmap.executable()) {
    process.last_code = {};
  } else if (process.last_code.end == range.start) {
    process.last_code.end = range.end;
  } else {
    process.last_code = range;
  }

  // Linux reports a mapping together with those that it joins. What directly follows a file is its
  // .bss.
  const bool is_buffer = mmap.path == "//anon" && range.start != process.last_file.end;
  const Range buffer = std::exchange(process.buffer, is_buffer ? range : Range());
  const bool has_copy = std::exchange(process.buffer_tid, mmap.tid) == mmap.tid &&
                        buffer.end - buffer.start >= mmap.length &&
                        (buffer.end <= range.start || range.end <= buffer.start);
  const Mapping* code =
      has_copy ? processes.Code(mmap.pid)->Find(RuntimeAddr{range.start}) : nullptr;
  if (code != nullptr && code->file->kind == FileKind::kFile && range.end <= Raw(code->end) &&
      process.code_ends.contains(Raw(code->end)) &&
      process.libraries.size() < kMostMovedLibraries) {
    Piece& library = process.libraries.emplace_back(
        Piece{range.start, range.end, Raw(code->OffsetOf(RuntimeAddr{range.start})),
              code->file->identity});
    if (code->file->build_id_from_table) library.identity.build_id = {};
  }
  if (!mmap.executable()) return std::nullopt;

  const auto part_of = [&range](const Piece& piece) -> std::optional<Piece> {
    const uint64_t start = std::max(range.start, piece.start);
    const uint64_t end = std::min(range.end, piece.end);
    return start < end ? std::optional(Piece{start, end, start - piece.base(), piece.identity})
                       : std::nullopt;
  };
  // Huge pages may reach beyond the ends of the code.
  if (const std::optional<Piece>& program = process.program;
      program && range.start >= program->start / kHugePageBytes * kHugePageBytes &&
      range.end <= AlignUp(program->end, kHugePageBytes)) {
    if (auto part = part_of(*program)) return part;
  }
  const auto library = std::ranges::find_if(process.libraries, [&range](const Piece& piece) {
    return piece.start <= range.start && range.end <= piece.end;
  });
  return library != process.libraries.end() ? part_of(*library) : std::nullopt;
}

}  // namespace unwindfs::process
