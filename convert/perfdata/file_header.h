// The parts of a file-mode recording around its records.
//
//   header | ids | attrs | records ... | table of feature sections | feature sections
#pragma once

#include <cstdint>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

struct FileHeader {
  Metadata metadata;
  uint64_t data_begin = 0;
  uint64_t data_end = 0;
  uint64_t end = 0;  // Of its last section.
  // perf writes the size of the data, and the features, only when it stops.
  bool finished = true;
  bool has_parts = false;  // Its records are in the data.N files beside it.
};

Result<FileHeader> ReadFileHeader(int fd, uint64_t file_size);

}  // namespace unwindfs::perf
