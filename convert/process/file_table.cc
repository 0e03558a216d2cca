#include "convert/process/file_table.h"

#include <sys/mman.h>

#include "convert/perfdata/limits.h"

namespace unwindfs::process {
namespace {

bool IsAnonymousMemory(const perf::Mmap& mmap) {
  const std::string_view path = mmap.path;
  // A JIT maps a memfd twice, and writes through the other mapping, so both are shared. One that
  // holds a library is mapped privately. An MMAP record has no flags, and only the name to go by.
  if (path.starts_with("/memfd:")) {
    return (mmap.flags & MAP_SHARED) != 0 || path.find("jit") != std::string_view::npos ||
           path.starts_with("/memfd:doublemapper");
  }
  return path.empty() || path == "//anon" || path == "[heap]" || path.starts_with("[stack") ||
         path.starts_with("[anon") || path.starts_with("/dev/zero") ||
         path.starts_with("/anon_hugepage") || path.starts_with("/SYSV") ||
         (path.starts_with("/tmp/perf-") && path.ends_with(".map"));
}

}  // namespace

FileKind KindOf(const perf::Mmap& mmap) {
  if (perf::CpuModeOf(mmap.misc) == perf::CpuMode::kKernel) {
    if (mmap.path.starts_with(kKernelPath)) return FileKind::kKernel;
    return mmap.path.starts_with('/') || mmap.path.starts_with('[') ? FileKind::kKernelModule
                                                                    : FileKind::kKernelSymbol;
  }
  if (IsAnonymousMemory(mmap)) return FileKind::kAnonymous;
  if (mmap.path.starts_with("[vdso")) return FileKind::kVdso;
  return mmap.path.starts_with('[') ? FileKind::kSpecial : FileKind::kFile;
}

bool FileTable::AddBuildId(const perf::BuildIdEntry& entry) {
  if (entry.id.empty() ||
      (entry.mode != perf::CpuMode::kUser && entry.mode != perf::CpuMode::kKernel)) {
    return false;
  }
  // The kernel is listed under the path of its vmlinux, when perf has found one.
  const bool is_kernel = entry.mode == perf::CpuMode::kKernel && !entry.path.starts_with('[') &&
                         entry.path.find(".ko") == std::string::npos;
  Path& path = paths_[is_kernel ? std::string(kKernelPath) : entry.path];
  if (!path.table_id.empty()) {
    // As happens with containers. The table does not say which file has which.
    path.has_conflicting_ids |= !path.table_id.Matches(entry.id);
    return false;
  }
  path.table_id = entry.id;
  return !path.files.empty();
}

const MappedFile* FileTable::WithBuildId(const MappedFile& file) {
  return file.identity.build_id.empty() ? Intern(file.identity.path, file) : &file;
}

Result<const MappedFile*> FileTable::Intern(const perf::Mmap& mmap) {
  TRY(perf::kMappedFileLimit.Check(files_.size() + 1));
  MappedFile file{.kind = KindOf(mmap), .first_pid = mmap.pid, .first_time_ns = mmap.id.time_ns};
  if (file.kind != FileKind::kAnonymous) {
    file.identity = {.build_id = mmap.build_id,
                     .major = mmap.major,
                     .minor = mmap.minor,
                     .inode = mmap.inode,
                     .generation = mmap.generation};
  }
  return Intern(file.kind == FileKind::kKernel ? kKernelPath : mmap.path, std::move(file));
}

Result<const MappedFile*> FileTable::Intern(const perf::Ksymbol& symbol) {
  TRY(perf::kMappedFileLimit.Check(files_.size() + 1));
  return Intern(symbol.name, {.kind = FileKind::kKernelSymbol,
                              .first_pid = perf::kNoPid,
                              .first_time_ns = symbol.id.time_ns});
}

const MappedFile* FileTable::Intern(std::string_view path, MappedFile file) {
  Path& known = paths_[absl::string_view(path.data(), path.size())];
  if (file.identity.build_id.empty() && !known.table_id.empty() && !known.has_conflicting_ids) {
    file.identity.build_id = known.table_id;
    file.build_id_from_table = true;
  }
  const FileIdentity& identity = file.identity;
  const MappedFile*& interned = known.files[{file.kind, identity.build_id, identity.major,
                                             identity.minor, identity.inode, identity.generation}];
  if (interned != nullptr) return interned;

  if (known.latest != nullptr) {
    file.path_is_reused =
        known.latest->path_is_reused || !IsSameInode(known.latest->identity, identity);
  }
  file.index = static_cast<uint32_t>(files_.size());
  file.identity.path = std::string(path);
  interned = &files_.emplace_back(std::move(file));
  // One without a generation would hide a difference between those before and after it.
  if (known.latest == nullptr || interned->path_is_reused || interned->identity.generation != 0)
    known.latest = interned;
  return interned;
}

}  // namespace unwindfs::process
