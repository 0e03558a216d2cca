// The files of a bundle, in memory. They are for `perf --buildid-dir`.
//
//   .manifest                       only from release 1.1: see bundle.h
//   .build-id/ab/cdef...            -> ../../NAME/abcdef...
//   NAME/abcdef.../elf              stands in for a binary or a kernel module
//   [kernel.kallsyms]/ID/{elf,kallsyms}
//   perf-PID.map                    perf reads these only from /tmp
//   kallsyms, symfs/PATH            for a kernel or a binary that has no build id
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace unwindfs::profile {

struct BundleFile {
  std::string contents;  // Of a link, its target.
  bool is_link = false;
};

using BundleFiles = std::map<std::string, BundleFile>;  // By path.

inline constexpr std::string_view kBundleDirectory = "symbols";
inline constexpr const char* kManifestPath = ".manifest";

// Where a binary without a build id is stood in for, or "" if its path is not a plain way down.
std::string SymfsPath(std::string_view path);

}  // namespace unwindfs::profile
