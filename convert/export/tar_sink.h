// Packs a tree as a .tar.zst, with no owner and no time, so that its bytes depend on the tree
// alone.
#pragma once

#include <functional>
#include <string_view>

#include "convert/base/result.h"
#include "convert/export/tree_sink.h"

namespace unwindfs::exports {

class TarSink : public TreeSink {
 public:
  // Adds a file of any size, without holding it in memory.
  virtual Result<> CopyFile(std::string_view path, int fd) = 0;
};

// Every entry is below the directory `root`.
Result<> WriteTarZst(std::string_view root, const std::function<Result<>(TarSink&)>& fill, int fd);

}  // namespace unwindfs::exports
