// What a recording says about the thing behind a mapping.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "convert/base/build_id.h"

namespace unwindfs::process {

// Two mappings with equal identities map the same bytes. Fields that were not recorded are zero.
struct FileIdentity {
  std::string path;
  BuildId build_id;  // From the MMAP2 record, or else from the recording's table, by path.
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

// perf reads no generation from /proc, so a missing one is no difference.
inline bool IsSameInode(const FileIdentity& a, const FileIdentity& b) {
  return a.inode == b.inode && a.major == b.major && a.minor == b.minor &&
         (a.generation == b.generation || a.generation == 0 || b.generation == 0);
}

inline constexpr std::string_view kKernelPath = "[kernel.kallsyms]";

enum class FileKind {
  kFile,
  kAnonymous,  // Memory without a file, where JIT compilers put their code.
  kVdso,
  kSpecial,  // [vsyscall], [uprobes] and the like.
  kKernel,   // The path is kKernelPath.
  kKernelModule,
  kKernelSymbol,  // From a KSYMBOL record; the path is the symbol's name.
};

// Immutable, and owned by the ProcessTable, which makes one for each identity.
struct MappedFile {
  uint32_t index = 0;  // Counts from 0 in order of appearance.
  FileKind kind = FileKind::kFile;
  FileIdentity identity;
  uint32_t first_pid = 0;  // The first process that mapped it, and when.
  uint64_t first_time_ns = 0;
  bool build_id_from_table = false;
  // An earlier file had this path and another inode, so the table's id may be either's.
  bool path_is_reused = false;
};

}  // namespace unwindfs::process
