// Where a format that is a directory is written.
#pragma once

#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs::exports {

// Paths are relative, and their parent directories are implied.
class TreeSink {
 public:
  virtual ~TreeSink() = default;
  virtual Result<> BeginFile(std::string_view path) = 0;
  virtual Result<> Append(Bytes bytes) = 0;  // To the file that was begun last.
  virtual Result<> AddSymlink(std::string_view path, std::string_view target) = 0;
};

}  // namespace unwindfs::exports
