// Reads /proc/PID/maps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/perfdata/sideband.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

struct ListedMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  bool is_executable = false;
  bool is_shared = false;
  process::FileIdentity file;  // The path is today's, and is empty for anonymous memory.

  // As perf would describe code that it found there. It borrows the path.
  perf::Mmap AsRecord(uint32_t pid, uint32_t tid) const;
};

// Empty if the file cannot be read.
std::vector<ListedMapping> ListMappings(const std::string& maps_path);

}  // namespace unwindfs::binary
