// What came of looking for the binary behind a mapping.
#pragma once

#include <cstdint>

namespace unwindfs {

// These numbers are stored in the index.
enum class BinaryStatus : uint8_t {
  kNotNeeded = 0,   // No file stands behind the mapping, or it is the kernel's.
  kVerified = 1,    // By its build id, or by its inode and ctime.
  kUnverified = 2,  // Supplied through symfs, with nothing to check it against.
  kMissing = 3,
  kChanged = 4,  // A file is at its path, but is not known to be the one that ran.
};

}  // namespace unwindfs
