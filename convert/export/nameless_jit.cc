// How many places in JIT code have no name, or nothing if all have one. A map may be written later.
#include <fmt/core.h>

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/export/export.h"

namespace unwindfs::exports {

Result<> WriteNamelessJitCount(const ExportInput& input, int fd) {
  const profile::LocationTable& table = input.profile.table;
  const auto count =
      std::ranges::count_if(table.locations, [&table](const profile::Location& location) {
        return location.names == nullptr &&
               table.modules[location.module].kind == process::FileKind::kAnonymous;
      });
  return count == 0 ? Result<>() : WriteAll(fd, AsBytes(fmt::format("{}\n", count)));
}

}  // namespace unwindfs::exports
