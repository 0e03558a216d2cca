// Packs a tree as a .tar.zst, with no owner and no time, so that its bytes depend on the tree
// alone.
#pragma once

#include <functional>
#include <string_view>

#include "convert/base/result.h"
#include "convert/export/tree_sink.h"

namespace unwindfs::exports {

// Every entry is below the directory `root`.
Result<> WriteTarZst(std::string_view root, const std::function<Result<>(TreeSink&)>& fill, int fd);

}  // namespace unwindfs::exports
