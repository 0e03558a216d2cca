// Which of a profile's frames have no name, and which runtimes its processes are. Frames are
// counted once for each sample that has them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "convert/base/build_id.h"
#include "convert/explain/runtimes.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::profile {
struct Profile;
}  // namespace unwindfs::profile

namespace unwindfs::explain {

struct ModuleCoverage {
  process::FileKind kind = process::FileKind::kFile;
  BuildId build_id;
  uint64_t unnamed_frames = 0;
  bool has_lines = false;  // So its debug information is at hand.
};

// Of the processes that are one runtime's.
struct RuntimeCoverage {
  const Runtime* runtime = nullptr;
  uint64_t samples_without_jit = 0;  // Of processes in which no JIT code was seen at all.
  uint64_t cut_in_jit = 0;           // Samples whose chain stops in JIT code.
  uint64_t unnamed_jit_frames = 0;
  uint64_t samples_with_jit = 0;
  RuntimeSigns signs;
};

struct NameCoverage {
  bool names_were_left_out = false;
  uint64_t samples = 0;
  uint64_t frames = 0;
  uint64_t unnamed_frames = 0;
  bool has_build_ids_in_mappings = false;                // It was recorded with --buildid-mmap.
  std::map<std::string, ModuleCoverage> modules;         // By path. JIT code is not among them.
  std::map<std::string_view, RuntimeCoverage> runtimes;  // By name.
};

// The profile has its stacks.
NameCoverage CoverageOf(const profile::Profile& profile);

}  // namespace unwindfs::explain
